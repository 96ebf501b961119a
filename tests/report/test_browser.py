"""The report's script, run by a real browser."""

import json
import os
import re
import shutil
import subprocess
from html import unescape

import pytest
from made_up_structures import ODD_NAMES, odd_structure, pag_over, rated, structure_over

from torchtam.report import page, structure_page

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")

FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --dump-dom"
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0

# It joins the page's own script, since the page's policy would block a second one.
USER = """
const visible = (css) => [...document.querySelectorAll(css)].filter((e) => e.getClientRects().length);
document.body.dataset.seen = JSON.stringify(STEPS.map((step) => {
  for (const [id, value] of Object.entries(step)) {
    const input = document.getElementById(id);
    input[input.type === "checkbox" ? "checked" : "value"] = value;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }
  return {
    drawn: visible(".edge").map((e) => nameOf(e.dataset.source) + nameOf(e.dataset.target)),
    listed: visible("section tbody tr").map((row) => row.cells[0].textContent + row.cells[1].textContent),
    traced: visible(".node.near, .node.far").map((node) => nameOf(node.dataset.node)),
    sliders: visible("[type=range]").map((input) => input.id),
    count: document.getElementById("count").textContent,
    status: statusLine.textContent,
  };
}));
"""

# data, assumed, prior, data: in falling strength
CHAIN = rated(structure_over("abcde", ["bc", "cd", "ab", "de"]), [0.9, 0.5, 0.57, 0.99])


@pytest.fixture
def browse(tmp_path, monkeypatch):
    def run(structure, *steps):
        """What is on the page after each step, which sets some inputs."""
        user = USER.replace("STEPS", json.dumps(steps))
        monkeypatch.setattr(
            structure_page, "asset", lambda name: page.asset(name) + user * name.endswith("js")
        )
        structure.to_html(path := tmp_path / "report.html")
        command = ["chromium", *FLAGS.split(), *["--no-sandbox"] * IS_ROOT, f"--user-data-dir={tmp_path}"]
        shown = subprocess.check_output([*command, path.as_uri()], encoding="utf-8", timeout=120)
        return json.loads(unescape(re.search(r'<body data-seen="(.*?)"', shown)[1]))

    return run


def test_filters_act_on_the_picture_and_the_table_together(browse):
    steps = [
        ({}, "bc cd ab de"),
        ({"confidence": 57}, "bc ab de"),
        ({"strength": 1}, "bc ab"),
        ({"confidence": 100}, ""),
        ({"confidence": 0, "strength": 0, "claims": True}, "bc ab de"),
        ({"claims": False}, "bc cd ab de"),
    ]
    for (_, edges), seen in zip(steps, browse(CHAIN, *(step for step, _ in steps)), strict=True):
        assert seen["listed"] == edges.split()
        assert sorted(seen["drawn"]) == sorted(edges.split())
        assert seen["count"] == f"{len(edges.split())} of 4 edges shown"


def test_a_trace_names_no_cause_across_an_assumed_arrow(browse):
    a, b, c, d, filtered = browse(CHAIN, *({"find": name} for name in "aBcd"), {"confidence": 60})
    assert b["status"] == "b. Direct causes: a. Direct effects: c."
    assert c["status"] == "c. Direct causes: b. Linked, direction assumed: d."
    assert d["status"] == "d. Direct effects: e. Linked, direction assumed: c."
    assert filtered["status"] == "d. Direct effects: e."
    assert (a["traced"], c["traced"]) == (list("abc"), list("abcd"))


def test_a_trace_of_a_pag_follows_only_causes_and_speaks_in_words(browse):
    edges = [(*"ab", "causes", "data"), (*"bc", "confounded", "data"), (*"cd", "undecided", "assumed")]
    a, c, firm = browse(pag_over("abcd", edges), {"find": "a"}, {"find": "c"}, {"claims": True})
    assert (a["status"], a["traced"]) == ("a. a causes b.", list("ab"))
    assert c["status"] == "c. b and c share a hidden cause. c and d: undecided (assumed)."
    assert c["traced"] == list("bcd")
    assert firm["drawn"] == firm["listed"] == ["ab", "bc"]


def test_names_stay_text(browse):
    (seen,) = browse(odd_structure(), {"find": "alert"})
    assert seen["status"].startswith(f"{ODD_NAMES[4]}. Direct causes: a:b.")


def test_only_filters_that_can_act_are_offered(browse):
    assert browse(structure_over("ab", ["ab"]), {})[0]["sliders"] == ["strength"]
    assert browse(structure_over("ab", []), {})[0]["sliders"] == []


def test_the_count_tells_of_edges_too_many_to_draw(browse):
    chains = structure_over(range(700), [(i, i + 1) for i in range(699) if i % 10 < 9])
    assert browse(chains, {})[0]["count"] == "630 of 630 edges shown, 600 of them drawn"
