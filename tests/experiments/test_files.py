def test_a_sweep_says_how_to_read_its_file(command, reported, tmp_path):
    rows = "".join(f"{i % 2}~{i % 2 if i % 10 else -9}~{i}\n" for i in range(100))
    (tmp_path / "t.txt").write_text(rows)
    stated = """data.header=false data.missing=[-9] "data.sep='~',':'" """
    assert command(f"run -m data=file data.path=t.txt {stated} hydra.sweep.dir=sweep") == 1
    results = {row["data.sep"]: row["edges"] or row["error"] for row in reported()}
    assert results["~"] == "1"
    assert "no column can be used" in results[":"]


def test_a_sweep_passes_the_encoding_and_the_clusters(command, reported, tmp_path):
    rows = "".join(f"{i // 5},{'男女'[i % 2]},{i % 2}\n" for i in range(100))
    (tmp_path / "t.csv").write_text("病院,sex,y\n" + rows, "cp932")
    (tmp_path / "cluster_methods.py").write_text(
        "def unaware(table):\n"
        "    assert list(table) == ['sex', 'y']\n"
        "    return [('sex', 'y')]\n"
        "def aware(table, clusters):\n"
        "    assert table[clusters].nunique() == 20\n"
        "    return [('sex', 'y')]\n"
    )
    data = """data=file data.path=t.csv data.encoding=cp932 "data.clusters='病院'" """
    methods = "+method._target_=null,cluster_methods.unaware,cluster_methods.aware"
    assert command(f"run -m {data} {methods} hydra.sweep.dir=sweep") == 0
    assert [(row["data.clusters"], row["edges"]) for row in reported()] == [("病院", "1")] * 3
