"""Each format that the manual lists gives the table that was saved in it."""

import bz2
import gzip
import struct
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlwt

import torchtam
from torchtam.data.encoding import encode

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "TOWN": RNG.choice(["Ghent", "Lyon", "Porto"], 60),
        "GRADE": RNG.integers(0, 3, 60).astype(float),
        "INCOME": np.where(RNG.random(60) < 0.1, np.nan, RNG.integers(8000, size=60) / 8),
    }
)
CSV = FRAME.to_csv(index=False).encode()


def filled_cells():
    rows = [FRAME.columns, *FRAME.itertuples(index=False)]
    return [[(j, cell) for j, cell in enumerate(row) if cell == cell] for row in rows]


def write_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for i, row in enumerate(filled_cells()):
        for j, cell in row:
            sheet.write(i, j, cell)
    book.save(path)


def write_xlsb(path):
    """The fewest records of Microsoft's [MS-XLSB], each under 128 bytes."""

    def record(kind, body=b""):
        return bytes([kind] if kind < 128 else [kind % 128 + 128, kind // 128]) + bytes([len(body)]) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(129) + record(148, struct.pack("<4I", 0, len(FRAME), 0, 2)) + record(145)
    for i, row in enumerate(filled_cells()):
        sheet += record(0, struct.pack("<I", i) + bytes(13))
        for j, cell in row:
            kind, value = (6, text(cell)) if isinstance(cell, str) else (5, struct.pack("<d", cell))
            sheet += record(kind, struct.pack("<2I", j, 0) + value)
    entry = record(156, struct.pack("<2I", 0, 1) + text("rId1") + text("Data"))
    link = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'.format
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", link(kinds + "officeDocument", "xl/workbook.bin"))
        archive.writestr("xl/_rels/workbook.bin.rels", link(kinds + "worksheet", "worksheets/sheet1.bin"))
        archive.writestr("xl/workbook.bin", record(131) + record(143) + entry + record(144) + record(132))
        archive.writestr("xl/worksheets/sheet1.bin", sheet + record(146) + record(130))


def write_arff(path, compress=bytes):
    head = "@relation r\n@attribute TOWN string\n@attribute GRADE integer\n@attribute INCOME real\n@data\n"
    path.write_bytes(compress((head + FRAME.to_csv(index=False, header=False, na_rep="?")).encode()))


WRITERS = {
    "csv.gz": lambda path: path.write_bytes(gzip.compress(CSV)),
    "csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "csv.zst": lambda path: path.write_bytes(pa.compress(CSV, "zstd", asbytes=True)),
    "tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "txt": lambda path: path.write_text(FRAME.to_string(index=False)),
    **dict.fromkeys(["parquet", "pq"], FRAME.to_parquet),
    **dict.fromkeys(["feather", "arrow"], FRAME.to_feather),
    **dict.fromkeys(["xlsx", "xlsm", "ods"], lambda path: FRAME.to_excel(path, index=False)),
    "xls": write_xls,
    "xlsb": write_xlsb,
    "dta": lambda path: FRAME.to_stata(path, write_index=False),
    "sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "por": lambda path: pyreadstat.write_por(FRAME, path),
    "sas7bdat": lambda path: pyreadstat.write_sas7bdat(FRAME, path),
    "xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "arff": write_arff,
    "arff.gz": lambda path: write_arff(path, gzip.compress),
}


@pytest.mark.parametrize("extension", WRITERS)
def test_the_saved_table_comes_back(tmp_path, extension):
    WRITERS[extension](path := tmp_path / f"table.{extension}")
    table, expected = encode(path), encode(FRAME)
    assert table.columns == expected.columns
    assert table.codes.equal(expected.codes)
    np.testing.assert_array_equal(table.values, expected.values)


@pytest.mark.parametrize("extension", WRITERS)
def test_stated_cells_are_missing_in_every_format(tmp_path, extension):
    WRITERS[extension](path := tmp_path / f"table.{extension}")
    town, grade, _ = encode(torchtam.File(path, missing=["Lyon", 2])).columns
    assert (town.levels, town.missing) == (("Ghent", "Porto"), sum(FRAME["TOWN"] == "Lyon"))
    assert (grade.levels, grade.missing) == ((0, 1), sum(FRAME["GRADE"] == 2))


@pytest.mark.parametrize("extension", sorted(WRITERS.keys() - {"tsv", "txt", "arff"}))
def test_the_start_of_a_file_is_refused_by_name(tmp_path, extension):
    WRITERS[extension](path := tmp_path / f"table.{extension}")
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(ValueError, match=f"table.{extension}: "):
        encode(path)


def test_a_transport_file_that_lacks_its_last_rows_is_refused(tmp_path):
    WRITERS["xpt"](path := tmp_path / "table.xpt")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="cut off"):
        encode(path)


def test_a_damaged_archive_is_refused_by_name(tmp_path):
    WRITERS["xlsx"](path := tmp_path / "table.xlsx")
    path.write_bytes(path.read_bytes().replace(b"PK\x01\x02", b"PK\x00\x00"))
    with pytest.raises(ValueError, match=r"table\.xlsx: "):
        encode(path)


MOODS = {1: "sad", 2: "so-so", 3: "glad", 9: "refused"}
ANSWERS = pd.DataFrame({"mood": [3.0, 1, 2, 9, 2, 1] * 10, "age": np.arange(60) % 40 + 51.0})


def test_spss_labels_orders_and_missing_values(tmp_path):
    frame = ANSWERS.assign(tone=ANSWERS["mood"], rank=ANSWERS["mood"], sex=["m", "f", "x"] * 20)
    frame = frame.assign(agree=np.arange(60.0) % 4, job=np.arange(60.0) % 3, day=date(2020, 1, 1))
    labels = {"mood": MOODS, "tone": MOODS, "age": {90: "90 or older"}, "sex": {"m": "man", "f": "woman"}}
    labels |= {"agree": {0: "not at all", 3: "fully"}, "job": {0: "other", 1: "clerk", 2: "other"}}
    pyreadstat.write_sav(
        frame,
        tmp_path / "t.sav",
        variable_value_labels=labels,
        missing_ranges={"mood": [9], "tone": [{"lo": 7, "hi": 9}], "sex": ["x"]},
        variable_measure={"mood": "ordinal", "tone": "nominal", "rank": "ordinal", "age": "ordinal"},
    )
    table = encode(tmp_path / "t.sav")
    assert {c.name: (c.kind, c.levels, c.ordered, c.missing) for c in table.columns} == {
        "mood": ("categorical", ("sad", "so-so", "glad"), True, 10),
        "age": ("continuous", (), False, 0),
        "tone": ("categorical", ("sad", "so-so", "glad"), False, 10),
        "rank": ("categorical", (1, 2, 3, 9), True, 0),
        "sex": ("categorical", ("woman", "man"), False, 20),
        "agree": ("categorical", ("not at all", "1", "2", "fully"), False, 0),
        "job": ("categorical", ("other (0)", "clerk", "other (2)"), False, 0),
        "day": ("ignored", (), False, 0),
    }
    assert table.codes[0, :6].tolist() == [2, 0, 1, 3, 1, 0]


def test_stata_labels_and_extended_missing_values(tmp_path):
    frame = ANSWERS.assign(mood=[3, 1, 2, "a", 2, 1] * 10)
    labels = {"mood": MOODS | {"a": "not asked"}}
    pyreadstat.write_dta(
        frame, tmp_path / "t.dta", variable_value_labels=labels, missing_user_values={"mood": ["a"]}
    )
    for ordinal in (None, "mood"):
        mood, _ = encode(tmp_path / "t.dta", ordinal=ordinal).columns
        assert (mood.levels, mood.missing, mood.ordered) == (("sad", "so-so", "glad"), 10, bool(ordinal))


def test_labelled_codes_are_learned_as_the_codes_would_be(tmp_path):
    scores = RNG.normal(size=(1500, 4)).cumsum(1)
    words = ["never", "rarely", "sometimes", "often", "always"]
    labelled = pd.DataFrame({f"q{j}": pd.qcut(scores[:, j], 5, words) for j in range(4)})
    labelled.to_stata(tmp_path / "t.dta", write_index=False)
    found = torchtam.learn(tmp_path / "t.dta")
    assert all(column.ordered and list(column.levels) == words for column in found.columns)
    assert found.edge_table == torchtam.learn(labelled.apply(lambda column: column.cat.codes)).edge_table


@pytest.mark.parametrize("catalog", ["t.sas7bcat", "formats.sas7bcat"])
def test_sas_labels_come_from_the_catalog_beside_the_file(tmp_path, catalog):
    pyreadstat.write_sas7bdat(ANSWERS, tmp_path / "t.sas7bdat", variable_format={"mood": "MOOD8."})
    # pyreadstat writes no catalogs. This one holds MOODS, from ReadStat's readstat_begin_writing_sas7bcat.
    packed = Path(__file__).with_name("mood.sas7bcat.gz").read_bytes()
    (tmp_path / catalog).write_bytes(gzip.decompress(packed))
    assert encode(tmp_path / "t.sas7bdat").columns[0].levels == tuple(MOODS.values())


ARFF = """% a garden
@RELATION\t'a garden'
@ATTRIBUTE\t'sun, daily'\t{low, 'très haut', unused}
@attribute soil{sand,clay}
@attribute yield integer [0, 9]
@attribute sown date "yyyy-MM-dd"
@data
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_arff_as_weka_reads_it(tmp_path, encoding):
    rows = "'très haut',clay,1.5,2020-01-01\n% a gap\n?,sand,?,2020-01-02\n{1 clay, 3 2020-01-03}\n"
    (tmp_path / "t.arff").write_text(ARFF + rows, encoding, newline="\r\n")
    table = encode(tmp_path / "t.arff")
    assert [(c.name, c.levels, c.missing, c.ordered) for c in table.columns] == [
        ("sun, daily", ("low", "très haut"), 1, False),
        ("soil", ("sand", "clay"), 0, False),
        ("yield", (), 1, False),
        ("sown", (), 0, False),
    ]
    assert table.values[0].nan_to_num(-1).tolist() == [1.5, -1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF, "no rows"),
        (ARFF + "low,loam,1,?\n", "loam"),
        (ARFF + "low,clay,1,?\nlow,5%\n", "low,5%"),
        (ARFF + "low,clay,much,?\n", "numerical"),
        ("a,b\n1,2\n", "layout"),
    ],
)
def test_faulty_arff_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "t.arff").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=f"t.arff: .*{message}"):
        encode(tmp_path / "t.arff")
