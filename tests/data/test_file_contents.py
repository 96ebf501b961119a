"""Encodings, durations, merged cells and other contents that a reader's library misreads by default."""

import csv
from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from odf import table as odf_table
from odf.opendocument import OpenDocumentSpreadsheet
from odf.text import P

from torchtam import File
from torchtam.cli import main
from torchtam.data.files import read_table

LEVELS = {
    "cp932": ["男性", "女性"],
    "gb18030": ["男", "女"],
    "cp949": ["남자", "여자"],
    "cp1253": ["ζωή", "ψυχή"],
}
LEVELS |= {"latin-1": ["España", "Perú"], "utf-16": ["ž", "ß"], "utf-8": ["ž", "ß"]}
SECONDS = [99153, 0, None, 3600.5, 400000]
ARFF_HEADER = "@relation r\n@attribute x numeric\n@attribute g {no,'a, 5% b'}\n@data\n"


def write_workbook(path, rows, merged_ranges=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cells in merged_ranges:
        workbook.active.merge_cells(cells)
    workbook.save(path)
    return path


@pytest.mark.parametrize("encoding", LEVELS)
def test_a_declared_encoding_decodes_text_and_arff(tmp_path, encoding):
    first, second = LEVELS[encoding]
    rows = f"{first},1\n{second},2\n" * 20
    headers = {
        "csv": f"{first}s,x\n",
        "arff": f"@relation r\n@attribute {first}s string\n@attribute x real\n@data\n",
    }
    for extension, header in headers.items():
        (path := tmp_path / f"t.{extension}").write_text(header + rows, encoding.replace("-8", "-8-sig"))
        assert read_table(File(path, encoding=encoding))[f"{first}s"].to_pylist() == [first, second] * 20


def test_the_command_warns_of_an_uncertain_encoding_and_accepts_one(tmp_path, capsys):
    (path := tmp_path / "t.csv").write_text("性,x\n" + "男,1\n女,0\n男,0\n" * 30, "gb18030")
    assert main(["learn", str(path)]) == 0
    assert f"torchtam: warning: {path}: the encoding is uncertain" in capsys.readouterr().err
    assert main(["learn", str(path), "--encoding", "gb18030"]) == 0
    summary = capsys.readouterr().err
    assert "性" in summary and "encoding" not in summary


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", "--encoding"), ("ascii", "--encoding"), ("klingon", "text codec"), ("hex", "text codec")],
)
def test_a_wrong_encoding_is_refused(tmp_path, encoding, message):
    (path := tmp_path / "t.csv").write_text("town,x\nKöln,1\nKöln,2\n", "cp1252")
    with pytest.raises(ValueError, match=message):
        read_table(File(path, encoding=encoding))


@pytest.mark.parametrize(
    ("label", "encoding", "declared"),
    [
        ("unsure”", "utf-8", None),
        ("très", "utf-8", None),
        ("España", "cp1252", None),
        ("男性", "cp932", "cp932"),
    ],
)
@pytest.mark.parametrize("version", [114, 117])
@pytest.mark.filterwarnings("ignore::UnicodeWarning")
def test_stata_files_that_declare_no_encoding(tmp_path, version, label, encoding, declared):
    stored = label.encode(encoding).decode("latin-1")  # pandas writes these versions as Latin-1
    frame = pd.DataFrame({"code": [0, 1], "text": [stored, "b"]})
    labels = {"code": {0: stored, 1: "b"}}
    frame.to_stata(tmp_path / "t.dta", version=version, write_index=False, value_labels=labels)
    table = read_table(File(tmp_path / "t.dta", encoding=declared))
    assert table.to_pydict() == {"code": [label, "b"], "text": [label, "b"]}


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_is_read_whole_or_refused(tmp_path, version):
    frame = pd.DataFrame({"X": np.arange(1.0, 42), "Y": 1.5, "S": "très"})
    pyreadstat.write_xport(frame, path := tmp_path / "t.xpt", file_format_version=version)
    assert read_table(path).to_pydict() == frame.to_dict("list")
    content = path.read_bytes()
    for record_count in (1, 2, 3):
        path.write_bytes(content[: -80 * record_count])
        with pytest.raises(ValueError, match="cut off"):
            read_table(path)
    path.write_bytes(content + content[240:])
    with pytest.raises(ValueError, match="several data sets"):
        read_table(path)


def test_a_date_out_of_range_is_refused_by_column_unless_ignored(tmp_path):
    frame = pd.DataFrame({"income": [1e7, 1e15], "born": 1.39e10, "when": [1.39e10, 1.39e13]})
    formats = dict.fromkeys(["born", "when"], "DATETIME20")
    pyreadstat.write_sav(frame, path := tmp_path / "t.sav", variable_format=formats)
    with pytest.raises(ValueError, match=r"column 'when'.*ignore="):
        read_table(path)
    table = read_table(path, {"when"})
    assert (table.column_names, table["born"][0].as_py().year) == (["income", "born", "when"], 2023)


@pytest.mark.parametrize(
    ("extension", "time_format"),
    [("sav", "TIME8"), ("sav", "DTIME11"), ("xpt", "TIME8."), ("sas7bdat", "TIME")],
)
def test_statistical_durations_are_seconds(tmp_path, extension, time_format):
    write = getattr(pyreadstat, f"write_{extension.replace('xpt', 'xport')}")
    frame = pd.DataFrame({"stay": SECONDS, "x": 1.0})
    write(frame, path := tmp_path / f"t.{extension}", variable_format={"stay": time_format})
    assert read_table(path)["stay"].to_pylist() == SECONDS


def test_workbook_and_text_durations_are_seconds(tmp_path):
    durations = [None if seconds is None else timedelta(seconds=seconds) for seconds in SECONDS]
    write_workbook(tmp_path / "t.xlsx", [("stay", "x"), *((duration, 1) for duration in durations)])
    pd.DataFrame({"stay": durations, "x": 1}).to_csv(tmp_path / "pandas.csv", index=False)
    (tmp_path / "excel.csv").write_text("stay,x\n27:32:33,1\n0:00:00,1\n,1\n1:00:00.5,1\n111:06:40,1\n")
    for path in tmp_path.iterdir():
        assert read_table(path)["stay"].to_pylist() == SECONDS


def test_times_of_day_in_text_are_not_durations(tmp_path):
    (tmp_path / "t.csv").write_text("at,x\n09:30:00,1\n24:00:00,2\n")
    assert read_table(tmp_path / "t.csv")["at"].to_pylist() == ["09:30:00", "24:00:00"]


@pytest.mark.parametrize("data", [[[1.5, 2.5, 3.5], [0.5, 4.5, 1.5]] * 4, [[*"uvw"], [*"wuv"]] * 4])
def test_a_note_above_a_blank_row_is_not_the_header(tmp_path, data):
    rows = [["Sample", "log"], ["by", "field", "team"], [], [*"abc"], *data]
    (tmp_path / "t.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    for path in (tmp_path / "t.csv", write_workbook(tmp_path / "t.xlsx", rows)):
        assert read_table(path).to_pylist() == [dict(zip("abc", row, strict=True)) for row in data]


def test_merged_cells_repeat_their_value_downwards(tmp_path):
    rows = [[], [None, "Title"], [None, "site", "dose", "y"], [None, "N", 5, 1.5], [None, None, None, 2.5]]
    rows += [[None, None, None, 0.5], [None, "S", 7, 3.5], [None, None, 8, 1.5]]
    path = write_workbook(tmp_path / "t.xlsx", rows, ["B2:D2", "B4:B6", "C4:C5", "B7:B8"])
    expected = {"site": [*"NNNSS"], "dose": [5, 5, None, 7, 8], "y": [1.5, 2.5, 0.5, 3.5, 1.5]}
    assert read_table(path).to_pydict() == expected


def test_a_merged_name_spans_a_header_of_two_rows(tmp_path):
    rows = [["site", "Group"], [None, "x", "y"], *[["N", 1.5, 2], ["S", 0.5, 1]] * 5]
    table = read_table(write_workbook(tmp_path / "t.xlsx", rows, ["A1:A2", "B1:C1"]))
    assert (table.column_names, table.num_rows) == (["site", "x", "y"], 10)


@pytest.mark.parametrize(("last_cell", "row_count"), [("Source: the lab", 4), ("New York", 5), ("P17", 5)])
def test_a_note_below_a_sheet_is_dropped_but_a_level_is_not(tmp_path, last_cell, row_count):
    rows = [["site", "x"], *[["New York", 1.5], ["Lyon", 0.5]] * 2, [], [last_cell]]
    assert read_table(write_workbook(tmp_path / "t.xlsx", rows, ["A7:B8"])).num_rows == row_count


def test_nul_padding_is_not_part_of_a_level(tmp_path):
    (tmp_path / "t.csv").write_text("town,x\nLyon\0,1\n" + "Lyon,2\n" * 50)
    assert read_table(tmp_path / "t.csv")["town"].to_pylist() == ["Lyon"] * 51


def test_opendocument_durations_are_seconds(tmp_path):
    document, sheet = OpenDocumentSpreadsheet(), odf_table.Table(name="Data")
    for value in ("PT27H32M33S", "PT03H00M00S"):
        sheet.addElement(row := odf_table.TableRow())
        row.addElement(odf_table.TableCell(valuetype="time", timevalue=value))
    document.spreadsheet.addElement(sheet)
    document.save(tmp_path / "t.ods")
    assert read_table(File(tmp_path / "t.ods", header=False))["0"].to_pylist() == [99153, 10800]


def test_merged_opendocument_cells_repeat_their_value_downwards(tmp_path):
    document, sheet = OpenDocumentSpreadsheet(), odf_table.Table(name="Data")
    for values in [("y", "site"), ("1", "N"), ("5", None), ("2", "S")]:
        sheet.addElement(row := odf_table.TableRow())
        for value in values:
            if value is None:
                row.addElement(odf_table.CoveredTableCell())
            else:
                row.addElement(
                    cell := odf_table.TableCell(valuetype="string", numberrowsspanned=1 + (value == "N"))
                )
                cell.addElement(P(text=value))
    document.spreadsheet.addElement(sheet)
    document.save(tmp_path / "t.ods")
    assert read_table(tmp_path / "t.ods").to_pydict() == {"y": [1, 5, 2], "site": [*"NNS"]}


def test_workbook_fractions_are_short_in_levels_and_names_and_exact_in_numbers(tmp_path):
    rows = [("dose", 400.1), (0.1, 1.125), ("control", 0.1234567890123456), (1.125, 2), (None, 3)]
    table = read_table(File(write_workbook(tmp_path / "t.xlsx", rows), header=1))
    assert table.to_pydict() == {
        "dose": ["0.1", "control", "1.125", None],
        "400.1": [1.125, 0.1234567890123456, 2, 3],
    }


@pytest.mark.parametrize(
    "content",
    [
        ARFF_HEADER.replace("\n", " % it's a comment\n") + "1,no % one\n2,'a, 5% b'% two\n",
        ARFF_HEADER + "1\tno\n2\t'a, 5% b'\n",
        ARFF_HEADER.replace("no,", "no ") + "1  no\n2 , 'a, 5% b'\n",
        ARFF_HEADER + "1,no,{2}\n{0 2, 1 'a, 5% b'}, {2.0}\n",
    ],
)
def test_arff_comments_separators_and_equal_weights(tmp_path, content):
    (tmp_path / "t.arff").write_text(content)
    assert read_table(tmp_path / "t.arff").to_pydict() == {"x": [1, 2], "g": ["no", "a, 5% b"]}


def test_unequal_arff_weights_become_a_column(tmp_path):
    (tmp_path / "t.arff").write_text(ARFF_HEADER + "1,no,{2.5}\n% a comment\n2,no\n")
    with pytest.warns(UserWarning, match="weights="):
        assert read_table(tmp_path / "t.arff")["instance_weight"].to_pylist() == [2.5, 1]


@pytest.mark.parametrize(
    "cell", ["word " * 40_000 + "end", "a line\n" * 40_000 + "end"], ids=["line", "lines"]
)
@pytest.mark.parametrize("separator", [",", ", "])
def test_a_long_cell_is_read_and_the_csv_limit_is_restored(tmp_path, cell, separator):
    limit = csv.field_size_limit()
    (tmp_path / "t.csv").write_text(f'x,note\n1.5,"{cell}"\n2.5,a\n0.5,a\n'.replace(",", separator))
    assert read_table(tmp_path / "t.csv").to_pydict() == {"x": [1.5, 2.5, 0.5], "note": [cell, "a", "a"]}
    assert csv.field_size_limit() == limit
