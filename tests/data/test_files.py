"""A file as people save it gives the clean table, or a message that names the cause."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

from torchtam import File, learn
from torchtam.cli import main
from torchtam.data import limits
from torchtam.data.encoding import encode
from torchtam.data.files import read_table

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "région": RNG.choice(["Île de France", "None", "Köln, Süd", None], 60),
        "grade": RNG.integers(0, 3, 60),
        "income": RNG.normal(1000, 900, 60).round(2),
        "rate": np.where(RNG.random(60) < 0.1, np.nan, RNG.random(60).round(3)),
        "smoker": RNG.random(60) < 0.5,
    }
)


def csv(frame=FRAME, **options):
    return frame.to_csv(**{"index": False} | options)


def with_lines(position, *lines):
    rows = csv().splitlines()
    return "\n".join([*rows[:position], *lines, *rows[position:]])


def with_income(spell):
    return FRAME.assign(income=FRAME["income"].map(spell))


def read(tmp_path, content, name="table.csv", **stated):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(File(path, **stated))


def assert_clean(data):
    table, expected = encode(data), encode(FRAME)
    assert table.columns == expected.columns
    assert table.codes.equal(expected.codes)
    np.testing.assert_array_equal(table.values, expected.values)


SPELLINGS = {
    "clean": csv(),
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "spaces": csv(sep=" ", na_rep="NA"),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "thousands": csv(with_income("{:,}".format)),
    "thousands points": csv(
        with_income(lambda x: f"{x:,}".translate({44: ".", 46: ","})), sep=";", decimal=","
    ),
    "accounting": csv(with_income(lambda x: f"${x:,}" if x > 0 else f"(${-x:,})")),
    "units": csv(with_income(lambda x: f"{x} kg".replace("-", "\N{MINUS SIGN}"))),
    "all quoted": csv(quoting=1),
    "R's NA": csv(na_rep="NA"),
    "Excel's #N/A": csv(na_rep="#N/A"),
    "padding": csv(sep="|", quoting=2).replace("|", ", "),
    "stray spaces": csv(sep=";").replace(";", " ; "),
    "CRLF": csv(lineterminator="\r\n"),
    "CR": csv(lineterminator="\r"),
    "title": with_lines(0, "Survey, second wave", ""),
    "padded title": with_lines(0, "Survey,,,,", "Exported:,today,,,", ",,,,"),
    "comments": with_lines(0, "# Exported today", "# by the lab"),
    "groups": with_lines(0, "Who,,Money,,Health"),
    "units row": with_lines(1, ",,EUR,%,"),
    "blank rows": with_lines(9, "", "   ", ",,,,"),
    "total": with_lines(61, "Total,58,60000,30,"),
    "footnote": with_lines(61, "", "Source: the lab"),
    "no-break space": csv().replace("Île de", "Île\N{NO-BREAK SPACE}de", 1),
    "sep line": "sep=;\n" + csv(sep=";"),
    "trailing separator": csv(lineterminator="\n").replace("\n", ",\n"),
    **{name: csv().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_delimited_text(tmp_path, spelling):
    assert_clean(read(tmp_path, SPELLINGS[spelling]))


def test_other_formats(tmp_path):
    FRAME.set_axis(RNG.permutation(60)).to_parquet(tmp_path / "t.parquet")
    FRAME.to_feather(tmp_path / "t.feather")
    (tmp_path / "T.TSV.GZ").write_bytes(gzip.compress(csv(sep="\t").encode()))
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"Notes": ["Exported today"]}).to_excel(workbook, sheet_name="Read me")
        FRAME.to_excel(workbook, sheet_name="Data", index=False, startrow=3, startcol=1)
        workbook.sheets["Data"]["A1"] = "Survey"
    for path in tmp_path.iterdir():
        assert_clean(path)


def test_npy_files_are_arrays_and_are_never_unpickled(tmp_path):
    array = RNG.integers(0, 40, (300, 2))
    np.save(tmp_path / "t.npy", array)
    assert encode(str(tmp_path / "t.npy")).columns == encode(array).columns
    assert read_table(tmp_path / "t.npy")["1"].to_pylist() == array[:, 1].tolist()
    np.save(tmp_path / "t.npy", array.astype(object))
    with pytest.raises(ValueError, match="Python objects"):
        encode(tmp_path / "t.npy")


@pytest.mark.parametrize(
    ("content", "names", "n_rows"),
    [
        ("1,0,1\n0,1,1\n1,1,0\n", ["0", "1", "2"], 3),
        ("yes,low\nno,low\nyes,high\nno,high\n", ["0", "1"], 4),
        ("rain,wind\nno,low\nyes,high\nno,high\n", ["rain", "wind"], 3),
        ("0,1,2\n1,0,1\n0,1,1\n1,1,0\n", ["0", "1", "2"], 3),
        ("land,2019,2020\nPeru,3.5,2.5\nChad,1.5,0.5\n", ["land", "2019", "2020"], 2),
        ("# x y\n1.5   2.5\n 3.5  -1\n", ["x", "y"], 2),
        ("# origin :: buoy\n# taken at the mouth\n# units :: m\n 1.5  2.5\n 3.5  -1\n", ["0", "1"], 2),
        ("# units: metres\n1.5 2.5\n# new gauge\n3.5 -1\n2 0\n", ["0", "1"], 3),
        ("# harbour mouth\n# x y\n1.5 2.5\n3.5 -1\n", ["x", "y"], 2),
        ("# harbour mouth\nx y\n1.5 2.5\n3.5 -1\n", ["x", "y"], 2),
        ("# by Ann, Bo, Cy\n1.5,2.5\n3.5,-1\n", ["0", "1"], 2),
        ("# place: Ghent, Belgium\n1.5,2.5\n3.5,-1\n", ["0", "1"], 2),
        ("#,x\n1,2.5\n2,-1\n", ["#", "x"], 2),
        ("#id,x\n7,2.5,\n3,-1,\n", ["#id", "x"], 2),
        ("x\N{NO-BREAK SPACE} y\tz\n1.5  2.5 3\n3.5  -1 4\n", ["x", "y", "z"], 2),
        ("#CHROM\tPOS\nX\t25\nY\t31\n", ["#CHROM", "POS"], 2),
        ("colour,x\n#f00,2.5\n#0f0,-1\n", ["colour", "x"], 2),
        ('x   y   model\n9.5   1.5\t"pump 0"\n10.5  3.\t"pump 1"\n8.5   2\t"fan"\n', ["x", "y", "model"], 3),
        ('9.5   1.5\t"pump 0"\n10.5  3.\t"pump 1"\n8.5   2\t"fan"\n', ["0", "1", "2"], 3),
        ("seen at\tx\n2020-01-01 10:00\t1\n2020-01-02 11:00\t5\n", ["seen at", "x"], 2),
        (",x\n0,1.5\n1,2.5\n", ["Unnamed: 0", "x"], 2),
        ('"x" "y"\n"1" 5 7\n"2" 6 3\n"3" 6 2\n', ["Unnamed: 0", "x", "y"], 3),
        ("x,,z\n1,5,1\n0,6,1\n1,5,0\n", ["x", "Unnamed: 1", "z"], 3),
        ("town\nNew York\nSan Jose\nNew York\n", ["town"], 3),
        ('x,"two\nlines"\n1,"a\nb"\n2,c\n', ["x", "two lines"], 2),
        ("n,likes\n1,tea;jam\n2,tea;ham\n1,ham;jam\n", ["n", "likes"], 3),
        ("n,tags\n1,x|y\n2,x|z\n1,x|y\n", ["n", "tags"], 3),
        ("Survey, 2020\nx;y\n1,5;2\n2,5;3\n3,5;1\n", ["x", "y"], 3),
        ("1,5;2,5\n2,5;3,5\n0,5;0,25\n", ["0", "1"], 3),
        ("A,B\nA,B\nB,A\nA,B\nB,B\n", ["A", "B"], 4),
        ("x,y,z\n1,,\n2,3,4\n5,3,1\n", ["x", "y", "z"], 3),
    ],
)
def test_finding_the_header(tmp_path, content, names, n_rows):
    table = read(tmp_path, content)
    assert (table.column_names, table.num_rows) == (names, n_rows)


def test_an_accent_far_down_the_file(tmp_path):
    for encoding in ("utf-8", "cp1252"):
        table = read(tmp_path, ("n,place\n" + "1,plain\n" * 30_000 + "2,café crème\n").encode(encoding))
        assert table["place"][-1].as_py() == "café crème"


def test_none_is_a_level_among_codes_and_a_hole_among_measurements(tmp_path):
    rows = [f"{i % 3 or None},{i / 8 or None}" for i in range(30)]
    children, weight = encode(read(tmp_path, "\n".join(["children,weight", *rows]))).columns
    assert (children.levels, children.missing) == (("1", "2", "None"), 0)
    assert (weight.kind, weight.missing) == ("continuous", 1)


def test_a_wide_file_with_decimal_commas(tmp_path):
    frame = pd.DataFrame(RNG.normal(size=(5, 300)).round(2)).add_prefix("gene, ")
    assert read(tmp_path, csv(frame, sep=";", decimal=",")).to_pydict() == frame.to_dict("list")


def test_other_columns_settle_what_a_spelling_means(tmp_path):
    assert read(tmp_path, "a;b\n1.234;0,5\n987;1\n")["a"].to_pylist() == [1234, 987]
    assert read(tmp_path, "a;b\n1.234;0.5\n987;1\n")["a"].to_pylist() == [1.234, 987]
    assert read(tmp_path, "a,b\nNA,1\nEU,2\nEU,3\n")["a"].to_pylist() == ["NA", "EU", "EU"]
    assert read(tmp_path, "a,b\nNA,1\nEU,NA\nEU,3\n")["a"].to_pylist() == [None, "EU", "EU"]


@pytest.mark.parametrize("hole", ["*", ".", "-", "--", "null", "n.d.", "missing"])
def test_what_is_missing_among_numbers_is_missing_among_words(tmp_path, hole):
    assert_clean(read(tmp_path, csv(na_rep=hole)))
    assert read(tmp_path, f"a,b\n{hole},true\n1.5,{hole}\n2,false\n")["b"].to_pylist() == [True, None, False]
    assert read(tmp_path, f"a,b\n1.5,x\n3,{hole}\n2,x\n")["b"].to_pylist() == ["x", hole, "x"]


def test_signs_stay_levels_among_signs(tmp_path):
    assert read(tmp_path, "a,b\n1.5,+\n-,-\n2,trace\n")["b"].to_pylist() == ["+", "-", "trace"]


@pytest.mark.parametrize(
    ("content", "stated", "columns"),
    [
        ("a:b\n1:x\n2:y\n", {"sep": ":"}, {"a": [1, 2], "b": ["x", "y"]}),
        ("a,b\tc\n1,5\t2\n2,5\t4\n", {"sep": "tab"}, {"a,b": [1.5, 2.5], "c": [2, 4]}),
        ("a b\tc\nx y\t2\nx \tz 4\n", {"sep": "space"}, {"a": ["x", "x"], "b": ["y", "z"], "c": [2, 4]}),
        ("7,3\n1,2\n5,1\n", {"header": 1}, {"7": [1, 5], "3": [2, 1]}),
        ("# k: v,w\n1,2\n5,1\n", {"header": True}, {"k: v": [1, 5], "w": [2, 1]}),
        ("ant,bee\ncat,dog\n", {"header": False}, {"0": ["ant", "cat"], "1": ["bee", "dog"]}),
        ('x;"1\n' + "8;9\n" * 300 + "\na,b\nm,kg\n1,2\n3,1\n", {"header": 303}, {"a": [1, 3], "b": [2, 1]}),
        ("a;b\n1,234;1\n987;2\n", {"decimal": ","}, {"a": [1.234, 987], "b": [1, 2]}),
        ("a;b\n1,234;1\n987;2\n", {"decimal": "."}, {"a": [1234, 987], "b": [1, 2]}),
        ("a,b\n1.234,1\n987,2\n", {"decimal": ","}, {"a": [1234, 987], "b": [1, 2]}),
        ("<LOD,1\n2.5,NA\n-9.0,3\n", {"missing": ["<LOD", -9]}, {"0": [None, 2.5, None], "1": [1, None, 3]}),
        ("a,b\nNA,1\nEU,2\nEU,3\n", {"missing": "NA"}, {"a": [None, "EU", "EU"], "b": [1, 2, 3]}),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_what_is_stated_is_not_guessed(tmp_path, content, stated, columns):
    assert read(tmp_path, content, **stated).to_pydict() == columns


def test_a_sheet_and_its_header_can_be_stated(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as workbook:
        FRAME[:50].to_excel(workbook, sheet_name="May")
        FRAME.to_excel(workbook, sheet_name="June", index=False, startrow=4)
    assert_clean(File(path, sheet="June", header=5))
    assert_clean(File(path, sheet=2))
    for stated, message in [({"sheet": 3}, "'May', 'June'"), ({"sheet": 2, "header": 4}, "--header 4")]:
        with pytest.raises(ValueError, match=message):
            read_table(File(path, **stated))


def test_stated_holes_leave_an_array_numbered(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[1, 0], [-9, 1], [0, 1]]))
    columns = encode(File(tmp_path / "t.npy", missing=-9)).columns
    assert [(column.name, column.missing) for column in columns] == [(0, 1), (1, 0)]


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"sep": ",,"}, "one ASCII character"),
        ({"header": 0}, "counted from 1"),
        ({"header": 99}, "--header 99 is past the end"),
        ({"decimal": "comma"}, "decimal must be"),
        ({"sheet": 1}, "--sheet does not apply"),
    ],
)
def test_a_bad_option_is_refused(tmp_path, stated, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, csv(), **stated)


def test_a_file_without_a_usable_column_is_an_error_that_names_the_flags(tmp_path, capsys):
    (path := tmp_path / "t.txt").write_text(FRAME[["grade", "income"]].to_csv(sep="~", index=False))
    assert main(["learn", str(path)]) == 1
    assert re.search("t.txt: no column can be used: 'grade~income'.*--sep", capsys.readouterr().err)
    assert learn(File(path, sep="~")).names == ["grade", "income"]


def test_the_flags_reach_the_reader(tmp_path, capsys):
    dose = RNG.integers(0, 2, 200)
    rows = [f"{d}~{d + noise:.3f}".replace(".", ",") for d, noise in zip(dose, RNG.random(200), strict=True)]
    (tmp_path / "t.txt").write_text("\n".join(["1~void", "-9~0,5", *rows]))
    flags = ["--sep", "~", "--header", "none", "--decimal", ",", "--missing", "void", "-9"]
    assert main(["learn", str(tmp_path / "t.txt"), *flags, "--require", "0", "1"]) == 0
    assert "202 rows" in capsys.readouterr().err
    assert main(["effect", str(tmp_path / "t.txt"), "0", "1", *flags]) == 0
    assert "from 201 rows" in capsys.readouterr().out


def test_the_flags_reach_a_series(tmp_path, capsys):
    rain = RNG.normal(size=500)
    frame = pd.DataFrame({"rain": rain, "river": np.roll(rain, 1) + RNG.normal(size=500)})
    frame.to_csv(tmp_path / "t.txt", sep="~", index=False)
    assert main(["dynamics", str(tmp_path / "t.txt"), "--sep", "~", "--out", str(tmp_path / "out")]) == 0
    assert "rain -> river" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv", "a,b,a\n1,2,3\n4,5,6\n", "2 columns are called 'a'"),
        ("t.csv", "a,b\n1,2\n3,4\n5,6,7\n8,9\n", "row 4 has 3 cells where the others have 2"),
        ("t.csv", "a;b\n1,234;1\n987;2\n", "'1,234' could have a decimal mark or a thousands separator"),
        ("t.csv", "a;b\n1,234;1\n987;2\n", "--decimal"),
        ("t.csv", "a,b\n1,2\n3,4\n5\n8,9\n", "row 4 has 1 cells"),
        ("t.csv", "a,b\n1,5,2,5\n3,5,4,5\n", "header has 2 names but the rows have 4 cells"),
        ("t.csv", "a,b\n1,5,2\n1,7,4\n", "header has 2 names but the rows have 3 cells"),
        ("t.csv", 'a,b\n1,x\n1,y\n1,"x\n2,y\n1,y\n', "never closed"),
        ("t.csv", 'a,b\nx,1\nx,2\ny,2\n"x,1\ny,2\nx,1\n', "row 5 has 1 cells"),
        ("t.csv", bytes(range(256)) * 9, "not text"),
        ("t.csv.gz", "a,b\n1,2\n", "t.csv.gz"),
        ("t.xlsx", "a,b\n1,2\n", "not a workbook"),
        ("t.parquet", "a,b\n1,2\n", "t.parquet"),
        ("t.pkl", "", ".pkl files are not read"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(tmp_path, content, name)


def test_an_infinity_in_a_file_is_refused_by_column(tmp_path):
    with pytest.raises(ValueError, match="'b' holds an infinite"):
        encode(read(tmp_path, "a,b\n1,2.5\n2,Inf\n3,NA\n"))


def test_two_sheets_of_data_are_ambiguous(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        for name in ("May", "June"):
            FRAME.to_excel(workbook, sheet_name=name)
    with pytest.raises(ValueError, match=r"'May', 'June'.*--sheet"):
        read_table(tmp_path / "t.xlsx")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere\.csv"):
        encode(tmp_path / "nowhere.csv")


def test_a_file_too_large_for_memory_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 2**27)
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(2**28)
    with pytest.raises(ValueError, match="GiB of memory"):
        read_table(tmp_path / "t.csv")
