"""A drawing as SVG. It uses no style sheet and no ids, so several can share a notebook."""

from collections.abc import Iterable

from markupsafe import Markup

from torchtam.report.described import DescribedEdge
from torchtam.report.drawing import (
    FADED,
    FILLS,
    FONT_SIZE,
    INK,
    LINE_HEIGHT,
    OUTLINE,
    TAG_FONT_SIZE,
    TAG_SIZE,
    Arrow,
    Box,
    Drawing,
)
from torchtam.report.lines import KEY_SIZE, Line, keys
from torchtam.report.summary import meaning, printable, stated, treated_as
from torchtam.report.trust import LABELS, facts, percent, tag, tag_key

SMALLEST_SCALE = 0.8
"""Below this the names are hard to read, so a wider picture scrolls."""
LARGEST_SCALE = 1.3

_SVG = Markup(
    '<svg xmlns="http://www.w3.org/2000/svg" class="graph" role="img" aria-label="The causal graph" '
    'viewBox="0 0 {width:.0f} {height:.0f}" text-anchor="middle" font-size="{font}" '
    'font-family="Helvetica, Arial, sans-serif" '
    'style="display:block;width:100%;min-width:{least:.0f}px;max-width:{most:.0f}px">\n{items}\n</svg>'
)
_ARROW = Markup(
    '<g class="edge" data-source="{0}" data-target="{1}" {marks}><title>{title}</title>{line}{tag}</g>'
)
_LINE = Markup(
    '<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width:.2f}" stroke-dasharray="{dashes}"/>'
)
_SHAPE = Markup('<polygon points="{}" fill="{}" stroke="{}"/>')
_RELATION = Markup(' data-relation="{}" data-meaning="{}"')
_TAG = Markup(
    '<g font-size="{font}" font-weight="{weight}"><rect x="{at.real:.1f}" y="{at.imag:.1f}" '
    'width="{size.real:.0f}" height="{size.imag:.0f}" fill="#fff"/>{text}</g>'
)
_BOX = Markup(
    '<g class="node" data-node="{node}"><title>{title}</title><rect x="{at.real:.1f}" y="{at.imag:.1f}" '
    'width="{size.real:.1f}" height="{size.imag:.1f}" rx="6" fill="{fill}" stroke="{outline}" '
    'stroke-dasharray="{dashes}"/>{text}</g>'
)
_TEXT = Markup('<text x="{at.real:.1f}" y="{at.imag:.1f}" dy="0.35em" fill="{ink}">{line}</text>')
_KEY = Markup(
    '<span style="margin-right:20px;white-space:nowrap">'
    '<svg width="{size.real:.0f}" height="{size.imag:.0f}" '
    'style="vertical-align:middle;margin-right:6px">{}</svg>{}</span> '
)


def svg(drawing: Drawing) -> Markup:
    width, height = drawing.size.real, drawing.size.imag
    items = Markup("\n").join([*map(_arrow, drawing.arrows), *map(_box, drawing.boxes)])
    return _SVG.format(
        width=width,
        height=height,
        font=FONT_SIZE,
        least=SMALLEST_SCALE * width,
        most=LARGEST_SCALE * width,
        items=items,
    )


def legend(drawing: Drawing) -> Markup:
    """Only for the styles in use."""
    kinds = {treated_as(box.column) for box in drawing.boxes}
    swatch = Markup('<rect x="1" y="1" width="38" height="12" rx="4" fill="{}" stroke="{}"/>')
    samples = [(_line(line), words) for words, line in keys(drawing.edges).items()]
    samples += [(swatch.format(fill, OUTLINE), kind) for kind, fill in FILLS.items() if kind in kinds]
    return Markup('<p style="font-size:13px">{}<br>{}</p>').format(
        Markup().join(_KEY.format(*key, size=KEY_SIZE) for key in samples), "; ".join(tag_key(drawing.edges))
    )


def filter_marks(edge: DescribedEdge) -> Markup:
    """The attributes by which viewer.js filters an arrow and a table's row alike."""
    return Markup('data-claim="{:d}" data-strength="{}" data-confidence="{}"').format(
        LABELS[edge.direction].is_claim, float(edge.strength), percent(edge.confidence or 0)
    )


def _arrow(arrow: Arrow) -> Markup:
    edge, label = arrow.edge, arrow.label
    said = ", ".join([f"direction {label.words}", *facts(edge), f"{edge.strength:.3g} nats"])
    tagged = _TAG.format(
        at=arrow.tag_centre - TAG_SIZE / 2,
        size=TAG_SIZE,
        font=TAG_FONT_SIZE,
        weight="bold" if label.is_claim else "normal",
        text=_TEXT.format(at=arrow.tag_centre, ink=label.colour if label.is_claim else FADED, line=tag(edge)),
    )
    return _ARROW.format(
        *arrow.ends,
        marks=filter_marks(edge) + (_RELATION.format(edge.relation, meaning(edge)) if edge.relation else ""),
        title=f"{stated(edge)}  ({said})",
        line=_line(arrow),
        tag=tagged if tag(edge) else "",
    )


def _box(box: Box) -> Markup:
    ignored = box.column.kind == "ignored"
    first = box.corner + box.size / 2 - 1j * LINE_HEIGHT * (len(box.lines) - 1) / 2
    text = Markup().join(
        _TEXT.format(at=first + 1j * LINE_HEIGHT * i, ink=FADED if ignored else INK, line=line)
        for i, line in enumerate(box.lines)
    )
    return _BOX.format(
        node=box.node,
        title=printable(box.column.name),
        at=box.corner,
        size=box.size,
        fill=FILLS[treated_as(box.column)],
        outline=OUTLINE,
        dashes="2 2" if ignored else "none",
        text=text,
    )


def _line(line: Line) -> Markup:
    _, colour, is_claim = line.label
    return _LINE.format(
        path=f"M{_points(line.curve[:1])} C{_points(line.curve[1:])}",
        colour=colour,
        width=line.width,
        dashes="none" if is_claim else "7 4",
    ) + Markup().join(_SHAPE.format(_points(outline), fill, colour) for outline, fill in line.shapes)


def _points(points: Iterable[complex]) -> str:
    return " ".join(f"{point.real:.1f},{point.imag:.1f}" for point in points)
