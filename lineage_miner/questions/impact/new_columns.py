"""The statements, views and routines whose names or stars would mean something else once a table has a new column."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from lineage_miner.core.dialects import Dialect, Syntax
from lineage_miner.core.model import STAR
from lineage_miner.graph.edges import valid_at
from lineage_miner.graph.names import Node
from lineage_miner.graph.schemas import own_columns
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.questions.impact.objects import VIEWS, Objects
from lineage_miner.questions.impact.usage import MAKES_A_VIEW, Statement, Usage, reading, statements
from lineage_miner.store.selections import Among

_COUNTS_COLUMNS = re.compile(r"\b(?:union|intersect|except|minus|create)\b", re.IGNORECASE)


class Upset(NamedTuple):
    """A consumer, a view or a routine that a new column concerns."""

    name: str
    is_sure: bool
    """Whether it would fail. If not, it may fail or give other values."""
    target: str | None = None
    """The view that it is, or what it writes from the table."""


def upset_by(snapshot: Snapshot, objects: Objects, node: Node) -> Iterator[Upset]:
    """Those that a new column would make fail or mislead, as where a bare name becomes ambiguous."""

    if node.column in own_columns(snapshot.store, node.asset, snapshot.moment):
        return

    def fails(statement: Statement) -> bool | None:
        text, column = statement.text.lower(), str(node.column)
        is_named = re.search(rf"(?<!\w){re.escape(column.lower())}(?!\w)", text)
        may_matter = is_named or "natural" in text or (STAR in text and _COUNTS_COLUMNS.search(text))
        return Usage(snapshot, statement, node.asset).fails_with(column) if may_matter else False

    where = [Among("source", [node.asset])]
    edges = valid_at(snapshot.store.select("edges", where=where), snapshot.moment).to_pylist()
    of_tables = [edge for edge in edges if snapshot.type(edge["target"]) not in VIEWS]
    for consumer, own in sorted(reading(snapshot, node.asset).items()):
        found = {fails(each) for each in own if not MAKES_A_VIEW.fullmatch(each.text)} - {False}
        targets = sorted(edge["target"] for edge in of_tables if edge["job"] == consumer)
        yield from [Upset(consumer, True in found, targets[0] if len(targets) == 1 else None)] if found else ()
    of_views = [edge for edge in edges if edge not in of_tables]
    known = statements(snapshot.store, {edge["shape_id"] for edge in of_views})
    for view, statement in ((edge["target"], known.get(edge["shape_id"])) for edge in of_views):
        if (
            statement
            and (binds_anew(statement.dialect) or objects.remade([view]))
            and (outcome := fails(statement)) is not False
        ):
            yield Upset(view, bool(outcome), view)
    for routine, definitions in _routines(snapshot, objects, node.asset).items():
        if (found := set(map(fails, definitions))) - {False}:  # the logs may hold older definitions too
            yield Upset(routine, found == {True})


def binds_anew(dialect: Dialect) -> bool:
    """Whether the names in a view are looked up each time that it is read."""
    return not (dialect.views_bind_early or dialect.has(Syntax.VIEWS_EXPAND_STARS))


def _routines(snapshot: Snapshot, objects: Objects, asset: str) -> dict[str, list[Statement]]:
    """The routines that use a table and are bound as they run, each with the statements that have defined its name."""
    names = sorted({row["dependent"] for row in objects.on(Node(asset), "breaks") if row["kind"] == "routine"})
    if not names:
        return {}
    shapes = snapshot.store.select("shapes", ["shape_id", "defines_routine"])
    defining = statements(snapshot.store, shapes["shape_id"].filter(shapes["defines_routine"]).to_pylist()).values()
    headers = [(each.text.partition("(")[0].lower(), each) for each in defining]
    lasts = {name: re.compile(rf"\b{re.escape(name.rpartition('.')[2].lower())}\b") for name in names}
    return {name: [each for header, each in headers if last.search(header)] for name, last in lasts.items()}
