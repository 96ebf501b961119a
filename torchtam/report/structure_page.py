"""report.html, and the view in a notebook."""

from collections.abc import Callable, Iterable

from markupsafe import Markup

from torchtam.report.described import DescribedEdge, DescribedGraph
from torchtam.report.drawing import INK, draw
from torchtam.report.page import asset, heading, note, page, paragraph, table
from torchtam.report.summary import counted, headline, printable, summary
from torchtam.report.svg import filter_marks, legend, svg
from torchtam.report.tables import Sheet, column_rows, consensus_only_rows, edge_rows
from torchtam.report.trust import SIGNS, label_of, percent

# The tools need the script, which therefore unhides them. They stay in view down to the end of the table.
_VIEWER = Markup(
    """<section>
<form class="tools" autocomplete="off" hidden>
<input id="find" type="search" placeholder="Find a column" aria-label="Find a column">
<label><input id="whole" type="checkbox"> Fit to the window</label>
<span class="filters">
<label>Strength ≥ <input id="strength" type="range" value="0"> <output for="strength"></output></label>
<label {unrated}>Confidence ≥ <input id="confidence" type="range" value="0">
<output for="confidence"></output></label>
<label><input id="claims" type="checkbox"> Hide assumed</label>
<b id="count" role="status"></b>
</span>
<span id="status" class="quiet">Click a column to trace its edges. Drag a wide graph sideways.</span>
</form>
<div class="canvas">{graph}</div>
{edges}
</section>"""
)
_NOTEBOOK = Markup(
    '<div style="background:#fff;color:{ink};padding:8px"><div style="overflow:auto;max-height:720px">{graph}'
    '</div>{legend}<pre style="white-space:pre-wrap;background:#fff;color:{ink}">{words}</pre></div>'
)
_MEANINGS = {
    "strength": "Strength is what the source tells about the target beyond its other parents, in nats.",
    "confidence": "Confidence is the chance that the edge is there and points this way.",
    "sign": "The sign says whether the target rises or falls with the source; there is none if it does both, "
    "or if a column's levels have no order.",
}
_PAG_MEANINGS = _MEANINGS | {
    "confidence": "Confidence is the chance that the edge is there and that what it says is true."
}
_SPELLINGS: dict[str, Callable[[DescribedEdge], str | None]] = {
    "direction": lambda edge: label_of(edge).words,
    "confidence": lambda edge: None if edge.confidence is None else f"{percent(edge.confidence)}%",
    "sign": lambda edge: None if edge.sign is None else SIGNS[edge.sign].word if edge.sign else "none",
}
_READING = (
    "A solid arrow runs from cause to effect, provided that no common cause of two columns went unmeasured."
)
_PAG_READING = (
    "An arrowhead says that its column does not cause the other, a bare end that it does, directly or not, "
    "and a circle that the data cannot tell. Trust these marks on a solid line."
)


def structure_page(structure: DescribedGraph, input_name: str | None = None) -> str:
    drawing = draw(structure)
    settings = [(key, printable(value)) for key, value in structure.settings.items() if value is not None]
    parts = [
        paragraph(
            f"{headline(structure)}. {_PAG_READING if structure.is_pag else _READING} "
            "A dashed one says only that two columns are linked. A wider line is stronger."
        ),
        *(note(printable(text)) for text in structure.notes),
        note(f"{drawing.omitted} The tables below are complete.") if drawing.omitted else "",
        legend(drawing),
        _VIEWER.format(
            graph=svg(drawing),
            unrated="hidden" if all(edge.confidence is None for edge in structure.edge_table) else "",
            edges=Markup("\n").join([heading("Edges"), *_edges(structure)]),
        ),
        *_consensus_only(structure),
        heading("Columns"),
        table(*column_rows(structure)),
        *([heading("Settings"), table(["option", "value"], settings)] if settings else []),
    ]
    title = f"Causal graph of {printable(input_name)}" if input_name else "Causal graph"
    return page(title, parts, style=asset("viewer.css"), script=asset("viewer.js"))


def notebook_view(structure: DescribedGraph) -> str:
    drawing = draw(structure)
    words = f"{summary(structure)}\n{drawing.omitted}".strip()
    return str(_NOTEBOOK.format(ink=INK, graph=svg(drawing), legend=legend(drawing), words=words))


def _edges(structure: DescribedGraph) -> list[Markup]:
    if not structure.edge_table:
        return [paragraph("No edge was found.")]
    header, rows = edge_rows(structure)
    ranked = sorted(zip(structure.edge_table, rows, strict=True), key=lambda pair: -pair[0].strength)
    edges, rows = zip(*ranked, strict=True)
    columns = {key: cells for key, *cells in zip(header, *rows, strict=True) if set(cells) != {None}}
    columns.pop("relation", None)  # the meaning says it in words
    for key, spell in _SPELLINGS.items():
        if key in columns:
            columns[key] = list(map(spell, edges))
    meanings = _PAG_MEANINGS if structure.is_pag else _MEANINGS
    explanation = [text for key, text in meanings.items() if key in columns]
    if structure.bootstrap:
        explanation.append(
            f"The frequencies are the shares of {counted(structure.bootstrap.replicates, 'subsample')} "
            "whose graphs join the pair, and join it in this direction."
            + (" An edge with two like ends counts a half each way." if structure.is_pag else "")
        )
    shown = list(columns), list(zip(*columns.values(), strict=True))
    return [paragraph(" ".join(explanation)), _edge_table(shown, map(filter_marks, edges))]


def _consensus_only(structure: DescribedGraph) -> list[Markup]:
    if not structure.bootstrap:
        return []
    header, rows = consensus_only_rows(structure)
    title = heading("Edges that most subsamples have, but the graph lacks")
    return [title, _edge_table((header, sorted(rows, key=lambda row: -row[2])))] if rows else []


def _edge_table(edges: Sheet, marks: Iterable[Markup] = ()) -> Markup:
    header, rows = edges
    return table(
        [title.replace("_", " ") for title in header],
        [(printable(source), printable(target), *rest) for source, target, *rest in rows],
        marks,
    )
