"""The boxes and arrows of a diagram, and their text as Mermaid or DOT. Names appear only in labels, as text."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from lineage_miner.core.model import DECLARED, DIRECT, SQL_CODE
from lineage_miner.core.wording import clean
from lineage_miner.graph.names import Node
from lineage_miner.graph.tracing import Tracer, effective_edges
from lineage_miner.graph.walk import HINT, Hop
from lineage_miner.questions.consumers import consumers
from lineage_miner.reports.svg import LEGEND, PAINTS, STROKES, Arrow, Box, Style
from lineage_miner.store.reader import StoreReader

_MERMAID_MOST_ARROWS, _MERMAID_MOST_CHARACTERS = 500, 50_000
"""Mermaid draws no more unless its host raises these."""
_DOT_MOST_BOXES = 2_000
_LONGEST_LABEL = 200
_DOT_LINES = {"solid": "solid", "dormant": "dashed", "indirect": "dotted", "hint": "dashed", "designed": "dashed"}
_LEAST_SURE_FIRST = ("hint", "designed", "indirect", "dormant", "solid")


class Diagram(NamedTuple):
    text: str
    cut: str | None
    """In words, what is left out. The diagram says it too."""


class _Part(NamedTuple):
    boxes: Sequence[Box]
    arrows: list[tuple[int, int, str]]
    cut: str | None

    @property
    def notes(self) -> list[str]:
        styles = {style for _, _, style in self.arrows}
        return [*(words for style, words in LEGEND.items() if style in styles), *filter(None, [self.cut])]


def surroundings(
    store: StoreReader,
    focus: Node,
    moment: datetime | None,
    depth: int | None,
    with_consumers: bool,
    hints: bool = False,
) -> tuple[list[Box], list[Arrow]]:
    """The boxes and arrows of what feeds the focus and what it feeds, the nearest first."""
    tracer = Tracer(store, moment, hints=hints)
    reached = [
        *tracer.reach([focus], "upstream", depth, False).items(),
        *tracer.reach([focus], "downstream", depth).items(),
    ]
    reached.sort(key=lambda each: each[1].depth)
    nodes = dict.fromkeys([focus, *(node for node, _ in reached)])
    styles = _arrows_among(tracer, nodes)
    boxes = [Box(str(node), "focus" if node == focus else "asset") for node in nodes]
    readers = sorted({row["consumer"] for row in consumers(store, focus, moment)} if with_consumers else ())
    near = 1 + len({node for node, step in reached if step.depth == 1})
    boxes[near:near] = [Box(f"consumer {name}", "consumer", name) for name in readers]
    styles |= {(str(focus), f"consumer {name}"): "solid" for name in readers}
    return boxes, [Arrow(*ends, style) for ends, style in sorted(styles.items())]


def everything(store: StoreReader, moment: datetime | None, hints: bool = False) -> tuple[list[Box], list[Arrow]]:
    """The boxes and arrows of all the edges between assets."""
    edges = effective_edges(store, "edges", moment, hints=hints)
    nodes = [*map(Node, sorted({*edges["source"].to_pylist(), *edges["target"].to_pylist()}))]
    hops = Tracer(store, moment, hints=hints).hops(nodes, "upstream")
    arrows = {Arrow(hop.far, node.asset, _style(hop)) for node in nodes for hop in hops[node]}
    return [Box(node.asset) for node in nodes], sorted(arrows)


def _arrows_among(tracer: Tracer, nodes: Collection[Node]) -> dict[tuple[str, str], Style]:
    """The surest style of each pair of nodes with an edge, including the edges that a walk did not take."""
    found: list[tuple[Node, Node, Style]] = []

    def note(source: Node, hop: Hop, target: Node) -> bool:
        if source in nodes and target in nodes:
            found.append((source, target, _style(hop)))
        return False

    tracer.reach(nodes, "downstream", passes=note)
    tracer.reach(nodes, "upstream", indirect=False, passes=lambda target, hop, source: note(source, hop, target))
    found.sort(key=lambda arrow: _LEAST_SURE_FIRST.index(arrow[2]))
    return {(str(source), str(target)): style for source, target, style in found}


def _style(hop: Hop) -> Style:
    if hop.method == HINT:
        return "hint"
    if hop.method in (DECLARED, SQL_CODE):
        return "designed"
    return "dormant" if hop.dormant else "solid" if hop.how is None or hop.how in DIRECT else "indirect"


def _first(count: int, boxes: Sequence[Box], arrows: Sequence[Arrow]) -> _Part:
    ids = {box.name: number for number, box in enumerate(boxes[:count])}
    among = [(ids[start], ids[end], str(style)) for start, end, style in arrows if start in ids and end in ids]
    cut = f"Only the nearest {count:,} of {len(boxes):,} boxes are shown." if count < len(boxes) else None
    return _Part(boxes[:count], among, cut)


def _label(box: Box) -> str:
    return clean(box.label or box.name, _LONGEST_LABEL)


def as_mermaid(boxes: Sequence[Box], arrows: Sequence[Arrow], most: int = _MERMAID_MOST_ARROWS) -> Diagram:
    """As many of the first boxes as are wanted and Mermaid will draw."""
    count = min(len(boxes), most)
    while True:
        part = _first(count, boxes, arrows)
        text = _mermaid(part)
        if len(part.arrows) < _MERMAID_MOST_ARROWS and len(text) <= _MERMAID_MOST_CHARACTERS:
            return Diagram(text, part.cut)
        count = count * 19 // 20


def _mermaid(part: _Part) -> str:
    lines = []
    for number, box in enumerate(part.boxes):
        label = f'"{_in_mermaid(_label(box))}"'
        lines.append(f"n{number}{f'([{label}])' if box.role == 'consumer' else f'[{label}]'}:::{box.role}")
    lines += (f"n{source} --> n{target}" for source, target, _ in part.arrows)
    for style, (colour, dashes) in STROKES.items():
        if style != "solid" and (numbers := [str(at) for at, arrow in enumerate(part.arrows) if arrow[2] == style]):
            lines.append(f"linkStyle {','.join(numbers)} stroke:{colour},stroke-dasharray:{dashes}")
    if part.notes:
        lines += [f'note["{"<br>".join(part.notes)}"]', "style note fill:none,stroke:none"]
    lines += (f"classDef {role} fill:{fill},stroke:{line},color:#111827" for role, (fill, line) in PAINTS.items())
    return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def _in_mermaid(text: str) -> str:
    """A label with all signs but a few as entities, since it may hold HTML, Markdown, mathematics and icons.

    So is a blank after `direction`, which Mermaid takes for a command even between quotes.

    >>> _in_mermaid('raw.order_lines <b> _x_ direction TB')
    'raw.order_lines #60;b#62; #95;x#95; direction#32;TB'
    """
    signs = r"[^\w ./-]|(?<![^\W_])_|_(?![^\W_])|^[ -]|(?<=\d)\.(?= )|(?<=direction) "
    return re.sub(signs, lambda sign: f"#{ord(sign[0])};", text)


def as_dot(boxes: Sequence[Box], arrows: Sequence[Arrow]) -> Diagram:
    part = _first(_DOT_MOST_BOXES, boxes, arrows)
    notes = "".join(f"{note}\\l" for note in part.notes)
    lines = [
        f'graph [rankdir=LR, fontname="Helvetica", fontsize=10, labeljust=l, label="{notes}"]',
        'node [shape=box, style=filled, fontname="Helvetica", fontsize=11]',
    ]
    for number, box in enumerate(part.boxes):
        (fill, line), shape = PAINTS[box.role], ', style="filled,rounded"' * (box.role == "consumer")
        lines.append(f'n{number} [label="{_in_dot(_label(box))}", fillcolor="{fill}", color="{line}"{shape}]')
    for source, target, style in part.arrows:
        lines.append(f'n{source} -> n{target} [color="{STROKES[style][0]}", style={_DOT_LINES[style]}]')
    return Diagram("digraph lineage {\n" + "".join(f"  {line}\n" for line in lines) + "}\n", part.cut)


def _in_dot(text: str) -> str:
    """A label, escaped: Graphviz expands `\\N` and entities even between quotes."""
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
