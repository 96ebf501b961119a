"""Every entry point reads a table in the same way. TORCHTAM_TABLE_COUNT sets the number of random tables."""

import os

import pytest
from messy_tables import simulate_messy_table

import torchtam
from torchtam.preprocessing import TableEncoder

pytestmark = pytest.mark.filterwarnings("ignore::torchtam.PreprocessingWarning")

EDGES = [("z", "t"), ("z", "y"), ("t", "y")]
REGRESSION_SEEDS = [42, 650, 745, 4275, 4546]


def describe_table(table):
    """Return the rows, groupings and column types. Only a network keeps constants and unused categories."""
    columns = {
        column.name: (column.kind, column.ordered, column.missing_codes, column.missing)
        for column in table.columns
        if column.kind != "ignored" and len(column.levels) != 1 and column.reason != "constant"
    }
    return table.n_rows, sorted(grouping.name for grouping in table.study.groupings), columns


@pytest.fixture
def encoded_tables(monkeypatch):
    """Every table that an encoder returns."""
    tables = []

    def record_results(method):
        def call_and_record(*arguments, **options):
            tables.append(method(*arguments, **options))
            return tables[-1]

        return call_and_record

    for name in ("fit_transform_table", "transform"):
        monkeypatch.setattr(TableEncoder, name, record_results(getattr(TableEncoder, name)))
    return tables


@pytest.mark.parametrize("seed", [*range(int(os.environ.get("TORCHTAM_TABLE_COUNT", 30))), *REGRESSION_SEEDS])
def test_entry_points_read_the_same_columns_types_and_rows(seed, encoded_tables):
    data, options = simulate_messy_table(seed)
    causes = [*map(repr, data), "rows", "weights"]

    def call_or_refuse(function, *arguments, **keywords):
        try:
            return function(*arguments, **keywords)
        except ValueError as error:
            assert type(error) is ValueError and any(cause in str(error) for cause in causes), error

    structure = call_or_refuse(torchtam.learn, data, **options)
    # A result brings its own options.
    graph, keywords = (structure, {}) if structure and seed % 2 else (EDGES, options)
    call_or_refuse(torchtam.check, graph, data, **keywords)
    if network := call_or_refuse(torchtam.BayesianNetwork.fit, graph, data, **keywords):
        assert network.sample(20, seed=0).shape == (20, data.shape[1])
    call_or_refuse(torchtam.effect, data, "t", "y", *[graph] * (seed % 4 > 0), **keywords)
    if structure:
        expected, *others = map(describe_table, encoded_tables)
        assert structure.n_rows == expected[0]
        assert others == [expected] * 3
