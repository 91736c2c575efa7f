"""Requests that are logged beside their own statements: texts of several statements, blocks, calls and scripts.

Only the statements show which branch ran, so a request gives way to them. It does so only where they are seen to
follow it, since a log may have been filtered.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import or_
from typing import NamedTuple

from msgspec.structs import replace

from lineage_miner.core.dialects import Dialect
from lineage_miner.core.model import DAY, RUNS_UNTIL, Gap
from lineage_miner.parse.ir import (
    AlterColumn,
    Create,
    Define,
    Drop,
    Effect,
    Effects,
    Empty,
    Invoke,
    Rename,
    Use,
    Write,
    names_in,
    nodes_in,
    passed_as,
)

REQUESTS = {
    "snowflake": r"(?i);|^(?:call|execute immediate) ",
    "redshift": r"(?i)^call ",
    "databricks": r"(?i)^(?:call |begin .*;)",
    "bigquery": r"^BEGIN END",
}
"""By dialect, a pattern for the shapes of requests. BigQuery's reader has left only a script's variables and calls."""
_CHANGES = (Write, Create, Empty, Drop, Rename, AlterColumn)


class Outline(NamedTuple):
    """What shows one statement to be a part of another, however their variables are spelt. Names are last parts."""

    changed: frozenset[str] = frozenset()
    """With the routines that are called."""
    named: frozenset[str] = frozenset()
    has_gaps: bool = False
    hides_values: bool = False
    """Whether a table's values reach a write through a variable, for which the logged write has only a number."""

    def __or__(self, other: Outline) -> Outline:
        return Outline._make(map(or_, self, other))


def outline(effects: Effects) -> Outline:
    """The outline of some effects. A routine's body counts only if they call it too."""
    called = {effect.name for effect in effects if isinstance(effect, Invoke)}
    effects = tuple(each for each in effects if not isinstance(each, Define) or each.name in called)
    changed = [node.target for node in nodes_in(effects) if isinstance(node, _CHANGES)]
    changed += [node.name for node in nodes_in(effects) if isinstance(node, Invoke)]
    changes, named = (
        frozenset(name.parts[-1].lower() for name in names if name.space != "variable")
        for names in (changed, names_in(effects))
    )
    return Outline(changes, named, any(isinstance(effect, Gap) for effect in effects))


def routine_outlines(definitions: Iterable[tuple[Effects, Dialect]]) -> dict[str, Outline]:
    """By a routine's name, the outline of all the bodies that it has had."""
    outlines: dict[str, Outline] = defaultdict(Outline)
    for effects, dialect in definitions:
        for define in (effect for effect in effects if isinstance(effect, Define)):
            hides_values = dialect.variable_or_column == "refused" and _passes_values(define.body)
            outlines[define.name.parts[-1].lower()] |= outline(define.body)._replace(hides_values=hides_values)
    return dict(outlines)


def _passes_values(body: Effects) -> bool:
    """Whether a body fills a variable from a table, and then uses it to write another."""
    filled: set[str] = set()
    for effect in (each for each in body if isinstance(each, Write | Create)):
        uses = (node.of for node in nodes_in(effect.query) if isinstance(node, Use))
        takes_one = any(isinstance(parts, tuple) and parts[0] in filled for parts in uses)
        if effect.target.space != "variable":
            if takes_one:
                return True
        elif takes_one or any(name.space == "table" for name in names_in(effect.query)):
            filled.add(effect.target.parts[-1])
    return False


class Logged(NamedTuple):
    statement_id: str
    at: int
    outline: Outline
    request: str | None
    """Its shape, if it is a request."""
    labels: str | None
    facts: str | None


class Settled(NamedTuple):
    statement_id: str
    is_repeated: bool
    inherited: str | None
    """The labels of the request that it is a part of, if they say more than its own."""


@dataclass
class _Request:
    logged: Logged
    whole: Outline
    """Its outline, with those of the bodies that it calls."""
    until: int | None
    labels: str | None
    is_repeated: bool = False

    def has(self, part: Logged) -> bool | None:
        """Whether a later statement of its session is its own. None if that statement does not tell."""
        if self.until is not None and part.at > self.until:
            return False
        if part.at > self.logged.at + DAY or _form(part) == _form(self.logged):  # it is run again
            return False
        if self.until is not None and part.at < self.until:  # times may be in whole seconds
            return True
        if not self.whole.named:
            return False
        if not (part.outline.changed if self.whole.changed else part.outline.named):
            return None
        if part.outline.changed <= self.whole.changed and part.outline.named <= self.whole.named:
            return True
        return None if self.whole.has_gaps and not self.is_repeated else False  # it may be the dynamic SQL


def settled(session: Iterable[Logged], routines: Mapping[str, Outline]) -> Iterator[Settled]:
    """Of a session's statements in their order, those that give way to a copy and the parts that take labels."""
    running: list[_Request] = []
    found: dict[str, Settled] = {}
    for logged in session:
        while running and (is_part := running[-1].has(logged)) is False:
            running.pop()
        labels = logged.labels
        if running and is_part and running[-1].whole.hides_values and not running[-1].whole.has_gaps:
            found[logged.statement_id] = Settled(logged.statement_id, True, labels)  # the body shows more
        elif running and is_part:
            request = running[-1].logged
            if not running[-1].is_repeated:
                running[-1].is_repeated = True
                found[request.statement_id] = Settled(request.statement_id, True, running[-1].labels)
            if (labels := _with(running[-1].labels, logged.labels)) != logged.labels:
                found[logged.statement_id] = Settled(logged.statement_id, False, labels)
        if logged.request:
            running.append(_opened(logged, routines, labels))
    yield from found.values()


def _form(logged: Logged) -> tuple[object, ...] | None:
    """What stays of a request whatever its arguments are."""
    text = logged.request
    return (text.partition(" ")[0].lower(), text.count(";"), logged.outline) if text else None


def _opened(logged: Logged, routines: Mapping[str, Outline], labels: str | None) -> _Request:
    whole, called = logged.outline, logged.outline.changed & routines.keys()
    for name in called:
        whole |= routines[name]
    if whole.changed == called and not any(routines[name].changed for name in called):  # it only reads
        whole = whole._replace(changed=frozenset())
    return _Request(logged, whole, json.loads(logged.facts or "{}").get(RUNS_UNTIL), labels)


def for_its_parts(effect: Effect) -> Effect | None:
    """What is left of a repeated request's effect: its variables, which its statements name and do not explain.

    They may have been filled at any point, so they hold all that they were ever given.
    """
    if isinstance(effect, Create) and effect.target.space == "variable":
        return replace(effect, if_exists="extend") if effect.query else effect
    is_argument = isinstance(effect, Drop) and effect.target.parts[0].startswith(passed_as("").parts[0])
    return effect if is_argument or isinstance(effect, Invoke) else None


def _with(outer: str | None, own: str | None) -> str | None:
    if not outer or not own:
        return own or outer
    return json.dumps(json.loads(outer) | json.loads(own), sort_keys=True, separators=(",", ":"))
