import re
from html import unescape
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from made_up_structures import odd_structure, structure_over
from matplotlib import pyplot
from matplotlib.figure import Figure

from torchtam.report.drawing import MOST_EDGES, draw


def random_structure(d, n_edges, seed=0):
    pairs = np.random.default_rng(seed).permutation(list(combinations(range(d), 2)))[:n_edges]
    return structure_over(range(d), pairs.tolist())


def inside(points, box):
    offset = np.asarray(points) - box.corner
    return (
        (offset.real > 0.1)
        & (offset.real < box.size.real - 0.1)
        & (offset.imag > 0)
        & (offset.imag < box.size.imag)
    )


@pytest.mark.parametrize(("d", "n_edges"), [(1, 0), (10, 14), (10, 45), (40, 60), (200, 260)])
def test_nothing_overlaps_and_arrows_point_right(d, n_edges):
    drawing = draw(random_structure(d, n_edges))
    boxes = {box.node: box for box in drawing.boxes}
    assert (len(boxes), len(drawing.arrows)) == (d, n_edges)
    for a, b in combinations(drawing.boxes, 2):
        apart, room = a.corner + a.size / 2 - b.corner - b.size / 2, (a.size + b.size) / 2
        assert abs(apart.real) > room.real or abs(apart.imag) > room.imag
    points = np.concatenate([[], *(arrow.curve for arrow in drawing.arrows)])
    for box in drawing.boxes:
        assert not inside(points, box).any()
        assert (box.corner + box.size).real < drawing.size.real
        assert (box.corner + box.size).imag < drawing.size.imag
    for arrow in drawing.arrows:
        source, target = (boxes[end] for end in arrow.ends)
        assert inside(arrow.curve[0] - 1, source) and inside(arrow.head[0] + 1, target)
        assert source.corner.real < target.corner.real


def test_a_tree_has_no_crossing():
    drawing = draw(structure_over(range(31), [((child - 1) // 2, child) for child in range(1, 31)]))
    for a, b in combinations((arrow.curve for arrow in drawing.arrows), 2):
        assert a[0].real != b[0].real or (a[0] - b[0]).imag * (a[-1] - b[-1]).imag > 0


def test_width_shows_strength_and_dashes_an_assumed_direction():
    view = structure_over("abc", ["ab", "bc"])._repr_html_()
    graph = ElementTree.fromstring(re.search(r"<svg xmlns.*?</svg>", view, re.DOTALL)[0])
    stronger, assumed = graph.findall(".//{*}path")
    assert float(stronger.get("stroke-width")) > float(assumed.get("stroke-width"))
    assert stronger.get("stroke-dasharray") == "none" != assumed.get("stroke-dasharray")


def test_a_huge_graph_is_drawn_in_part_and_says_so():
    structure = structure_over(range(2000), [(i, i + 1) for i in range(0, 1400, 2)])
    drawing = draw(structure)
    assert {arrow.edge for arrow in drawing.arrows} == set(structure.edge_table[:MOST_EDGES])
    assert drawing.omitted == "Not drawn: 100 weaker edges and 400 unconnected columns."


def test_names_stay_text_and_the_page_loads_nothing():
    html = odd_structure().to_html()
    assert "<script>alert" not in html + odd_structure()._repr_html_()
    assert "<script>alert(1)</script>" in unescape(html)
    assert not re.search(r"\b(src|href)=|url\(|@import", html)


def test_plot_draws_every_name_as_text(tmp_path):
    names = [r"$\frac$", "b", "c"]
    structure = structure_over(names, [names[:2]])
    given = Figure()
    for figure in (structure.plot(), structure.plot(given.add_subplot())):
        figure.savefig(tmp_path / "graph.png")
        assert [text.get_text() for text in figure.axes[0].texts] == names
    assert figure is given
    pyplot.close()
