"""However a file tells the time, its rows are put in order and those columns are no processes."""

import numpy as np
import pandas as pd
import pytest

from torchtam.cli import main
from torchtam.dynamics import learn
from torchtam.simulate import processes

N = 400
HOURS, DAYS, WEEKS, MONTHS, QUARTERS = (
    pd.date_range("1920-01-01", periods=N, freq=step) for step in ("h", "D", "W-MON", "MS", "QS")
)
CLOCKS = {
    "day first": {"Fecha": DAYS.strftime("%d/%m/%Y")},
    "dotted": {"Datum": DAYS.strftime("%d.%m.%Y")},
    "spelled": {"observed": DAYS.strftime("%b %d, %Y")},
    "month and year": {"mois": MONTHS.strftime("%b %Y")},
    "quarters": {"trimestre": QUARTERS.to_period("Q").astype(str)},
    "compact days": {"date": DAYS.strftime("%Y%m%d")},
    "compact months": {"period": MONTHS.strftime("%Y%m")},
    "year, month": {"year": MONTHS.year, "month": MONTHS.month},
    "other words": {"mes": MONTHS.month, "año": MONTHS.year},
    "month names": {"year": MONTHS.year, "month": MONTHS.month_name()},
    "year, quarter": {"Jahr": QUARTERS.year, "Quartal": QUARTERS.quarter},
    "year, week": {
        "year": WEEKS.isocalendar().year.to_numpy(int),
        "week": WEEKS.isocalendar().week.to_numpy(int),
    },
    "year, month, day": {"y": DAYS.year, "m": DAYS.month, "d": DAYS.day},
    "date, hour": {"date": HOURS.strftime("%Y-%m-%d"), "hour": HOURS.hour},
    "time, date": {"Time": HOURS.strftime("%H:%M:%S"), "Date": HOURS.strftime("%d/%m/%Y")},
}


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(
        processes.autoregression([[1, 1], [0, 1]], N).values.numpy(), columns=["rain", "river"]
    )


@pytest.mark.parametrize("clock", CLOCKS)
def test_newest_first(clock, frame, tmp_path, capsys):
    frame.assign(**CLOCKS[clock])[::-1].to_csv(tmp_path / "series.csv", index=False)
    assert main(["dynamics", str(tmp_path / "series.csv")]) == 0
    printed = capsys.readouterr()
    assert printed.out == "rain -> river\n"
    assert "Processes: 2." in printed.err and "skips" not in printed.err


def test_a_panel_of_years_and_months(frame):
    both = pd.concat([frame.assign(site=site, **CLOCKS["year, month"]) for site in "ab"])
    result = learn(both.sample(frac=1, random_state=0), recording="site")
    assert result.nodes == ["rain", "river"] and result.settings["time"] == ["year", "month"]


def test_an_index_of_periods(frame):
    assert learn(frame.set_index(MONTHS.to_period("M"))[::-1]).edge_table == learn(frame).edge_table


def test_lookalikes_stay_processes(frame):
    rng = np.random.default_rng(0)
    others = {
        "built": rng.integers(1990, 2024, N),
        "score": rng.integers(1, 13, N),
        "age": rng.choice(["10-19", "01-09", "11-12"], N),
    }
    result = learn(frame.assign(**others))
    assert result.settings["time"] is None and len(result.nodes) == 5
