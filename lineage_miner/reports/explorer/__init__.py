"""The graph to look at: as one HTML file that needs no network, or as Mermaid or DOT."""

from __future__ import annotations

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.errors import ConfigError
from lineage_miner.graph.pictures import everything, surroundings
from lineage_miner.reports.diagrams import Diagram, as_dot, as_mermaid
from lineage_miner.reports.explorer.web import as_html

_DIAGRAMS = {"mermaid": as_mermaid, "dot": as_dot}


def explore(
    inquiry: Inquiry, name: str | None, format_: str = "html", *, depth: int | None = None, hints: bool = False
) -> Diagram:
    store, moment, start = inquiry.store, inquiry.moment, None if name is None else inquiry.graph.node(name)
    if format_ not in ("html", *_DIAGRAMS):
        raise ConfigError(f"There is no format {format_!r}. Choose html, mermaid or dot.")
    if depth is not None and (depth < 1 or start is None):
        raise ConfigError("A depth needs the name of an asset or a column, and must be 1 or more.")
    if format_ == "html":
        return Diagram(*as_html(inquiry, start, depth, hints))
    if start:
        return _DIAGRAMS[format_](*surroundings(store, start, moment, depth, True, hints))
    boxes, arrows = everything(store, moment, hints)
    diagram = _DIAGRAMS[format_](boxes, arrows)
    if diagram.cut:
        raise ConfigError(f"{len(boxes):,} assets and {len(arrows):,} edges are too many for a diagram. Name an asset.")
    return diagram
