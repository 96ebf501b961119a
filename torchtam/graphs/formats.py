"""GraphML and DOT, for a networkx graph whose nodes may have any name.

An edge of an undirected graph may tell its ends apart by the attributes `source` and `target`.
"""

import io
import re
from collections.abc import Hashable, Mapping

import networkx as nx

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def graphml_text(graph: nx.Graph) -> str:
    file = io.BytesIO()
    nx.write_graphml(_with_text_names(graph), file, named_key_ids=True)
    return file.getvalue().decode()


def dot_text(graph: nx.Graph) -> str:
    """Left to right, with the attributes of the edges. Every name is quoted, so none is a keyword or HTML."""
    graph = _with_text_names(graph)
    keyword, link = ("digraph", "->") if graph.is_directed() else ("graph", "--")
    lines = [f"{keyword} {{", "  rankdir=LR;", *(f"  {key}={_quoted(v)};" for key, v in graph.graph.items())]
    for name in graph:
        # Graphviz expands entities in a label, and takes a name that starts with % for one of its own.
        label = f" [label={_quoted(name.replace('&', '&amp;'))}]" if re.search("[&%]", name) else ""
        lines.append(f"  {_quoted(name)}{label};")
    for source, target, attributes in graph.edges(data=True):
        source, target = attributes.pop("source", source), attributes.pop("target", target)
        listed = ", ".join(f"{key}={_quoted(str(value))}" for key, value in attributes.items())
        lines.append(f"  {_quoted(source)} {link} {_quoted(target)} [{listed}];")
    return "\n".join([*lines, "}\n"])


def _with_text_names(graph: nx.Graph) -> nx.Graph:
    names = _identifiers(graph)
    copy = nx.relabel_nodes(graph, names)
    for *_, attributes in copy.edges(data=True):
        attributes.update({end: names[attributes[end]] for end in ("source", "target") if end in attributes})
    return copy


def _identifiers(graph: nx.Graph) -> Mapping[Hashable, str]:
    """Each name as text, with escapes for what XML cannot hold. Names such as 1 and "1" stay distinct."""
    nodes: dict[str, Hashable] = {}
    for node in graph:
        text = _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], str(node))
        while text in nodes:
            text += "_"
        nodes[text] = node
    return {node: text for text, node in nodes.items()}


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
