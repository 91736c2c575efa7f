"""What differs between two states of an asset, and whether it can break a reader; see docs/guides/history.md."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from lineage_miner.core.model import DIRECT, STAR
from lineage_miner.core.wording import counted
from lineage_miner.graph.casts import recasts
from lineage_miner.graph.column_types import Typed, direction, may_be_the_same, types_in, widens
from lineage_miner.graph.edges import grouped, is_standing
from lineage_miner.graph.names import Node
from lineage_miner.graph.walk import Row

Kind = Literal["schema", "source", "logic", "schedule"]
_FIRST_WORDS = {
    "create": "created",
    **dict.fromkeys(("export", "catalog"), "listed by a catalog export"),
    "rename": "renamed into place",
    "unknown": "already there",
}


class Change(NamedTuple):
    column: str | None
    kind: Kind
    action: Literal["added", "removed", "changed"]
    change: str
    breaking: bool
    before: str | None = None
    after: str | None = None
    source: str | None = None
    """The other end, if an edge between assets was added or removed."""
    job: str | None = None


class State(NamedTuple):
    """An asset at one time: its interval of `schemas`, and the edges into it."""

    schema: Row | None
    edges: list[Row]
    column_edges: list[Row]

    @property
    def columns(self) -> list[str]:
        return list(self.schema["columns"]) if self.schema else [STAR]


def with_alterations(schemas: list[Row]) -> list[Row]:
    """Each interval of `schemas`, with the columns that it was `altered_from`, if an ALTER began it."""
    ended = {(row["asset"], row["valid_to"]): row["columns"] for row in schemas if row["valid_to"]}
    return [
        row | {"altered_from": ended.get((row["asset"], row["valid_from"])) if row["began_by"] == "alter" else None}
        for row in schemas
    ]


def compare(before: State, after: State) -> list[Change]:
    renamed = _renamed(before, after)
    of_schema = list(_schema_changes(before, after, renamed))
    new, gone = ({change.column for change in of_schema if change.action == a} for a in ("added", "removed"))
    of_sources = list(_source_changes(before, after, new))
    if not (before.edges or before.column_edges) or not (after.edges or after.column_edges):
        return of_schema + of_sources  # filled or emptied as a whole, which needs no line for each column
    old_inputs, new_inputs = _inputs(before, renamed), _inputs(after, {})
    columns = sorted({*old_inputs, *new_inputs} - ((new | gone) - {None}), key=lambda column: column or "")
    of_columns = (_input_change(column, old_inputs[column], new_inputs[column]) for column in columns)
    return of_schema + of_sources + [change for change in of_columns if change]


def apart(edges: list[Row], schemas: Iterable[Row | None]) -> tuple[list[Row], list[Row]]:
    """The edges that fill an asset, and those that are `is_standing`, given its intervals of `schemas`."""
    kind = max((row["type"] for row in schemas if row), key=lambda kind: kind != "table", default="table")
    return [e for e in edges if not is_standing(e, kind)], [e for e in edges if is_standing(e, kind)]


def compare_standing(before: State, after: State) -> Iterator[Change]:
    """The partitions or the like that a table has gained or lost, and its generated columns' new expressions."""
    for change in _source_changes(before, after, set()):
        yield change._replace(breaking=change.action == "removed", job=None)
    old, new = (
        grouped((e for e in s.column_edges if e["source"] == e["target"]), "target_column") for s in (before, after)
    )
    yield from filter(
        None, (_input_change(column, old[column], new[column]) for column in sorted(old.keys() & new.keys()))
    )


def _renamed(before: State, after: State) -> dict[str, str]:
    old, new = before.columns, after.columns
    return renamed_columns(old, new) if after.schema and after.schema["altered_from"] == old else {}


def renamed_columns(old: list[str], new: list[str]) -> dict[str, str]:
    """The new name of each column that one ALTER renamed."""
    pairs = zip(old, new, strict=True) if len(old) == len(new) else ()
    return {was: now for was, now in pairs if was not in new and now not in old}


def _schema_changes(before: State, after: State, renamed: dict[str, str]) -> Iterator[Change]:
    old, new = ", ".join(before.columns), ", ".join(after.columns)
    if before.schema and after.schema:
        may_learn = _may_only_know_more(before.schema, after.schema)
        known = {before.schema.get("known"), after.schema.get("known")}
        is_guessed = "columns" in known or (may_learn and None in known)
        if (was := before.schema["type"]) != (now := after.schema["type"]) and not is_guessed:
            yield Change(None, "schema", "changed", f"{was} became a {now}", False, was, now)
        yield from _column_changes(before, after, renamed, may_learn)
        yield from _type_changes(before, after, renamed, may_learn)
    elif after.schema:
        size = "columns not all known" if STAR in after.columns else counted(len(after.columns), "column")
        words = f"{after.schema['type']} {_FIRST_WORDS.get(after.schema['began_by'], 'first defined')}, with {size}"
        yield Change(None, "schema", "added", words, False, after=new)
    elif before.schema:
        yield Change(None, "schema", "removed", f"{before.schema['type']} dropped or renamed", True, before=old)


def _may_only_know_more(before: Row, after: Row) -> bool:
    """Whether two intervals may tell of one schema: one is an export's, or they are one interval in two versions."""
    if "began_by" not in after:  # proposed SQL
        return False
    is_exported = {"export", "catalog"} & {before["began_by"], after["began_by"]} and after["began_by"] != "alter"
    return bool(is_exported or before["valid_from"] == after["valid_from"])


def _type_changes(before: State, after: State, renamed: dict[str, str], may_learn: bool) -> Iterator[Change]:
    types, is_altered = types_in(after.schema), bool(after.schema and after.schema.get("began_by") == "alter")
    for old_name, old in types_in(before.schema).items():
        name = renamed.get(old_name, old_name)
        new = types.get(name, Typed())
        was, now = old.data_type, new.data_type
        if was and now and was != now and not (may_learn and may_be_the_same(was, now)):
            yield retyped(name, was, now)
        elif now and not was and is_altered and not may_learn:
            yield Change(name, "schema", "changed", "type changed, from one that is not known", True, None, now)
        if {old.nullable, new.nullable} == {True, False}:
            words = "column may now be NULL" if new.nullable else "column made NOT NULL"
            yield Change(name, "schema", "changed", words, not new.nullable)


def retyped(column: str, was: str, now: str) -> Change:
    """The change of a column's type, which is breaking unless it only widens it."""
    return Change(column, "schema", "changed", f"type {direction(was, now)}", not widens(was, now), was, now)


def _column_changes(before: State, after: State, renamed: dict[str, str], may_learn: bool) -> Iterator[Change]:
    old, new = [renamed.get(name, name) for name in before.columns], after.columns
    whole = ", ".join(before.columns), ", ".join(new)
    is_alteration = bool(after.schema and after.schema["altered_from"] == before.columns)
    for was, now in renamed.items():
        yield Change(now, "schema", "changed", f"column renamed from {was}", True, was, now)
    old_inputs, new_inputs = _inputs(before, {}), _inputs(after, {})
    # A column that a `*` may stand for is not known to have come or gone.
    if STAR not in new or is_alteration:
        for name in (name for name in old if name not in new and name != STAR):
            yield Change(name, "schema", "removed", "column dropped", True, _formula(old_inputs[name]))
    if STAR not in old or is_alteration:
        for name in (name for name in new if name not in old and name != STAR):
            yield Change(name, "schema", "added", "column added", False, after=_formula(new_inputs[name]))
    if (STAR in old) != (STAR in new):
        words = "columns no longer all known" if STAR in new else "all columns now known"
        yield from () if may_learn else [Change(None, "schema", "changed", words, STAR in new, *whole)]
    elif [name for name in old if name in new] != [name for name in new if name in old]:
        yield Change(None, "schema", "changed", "columns reordered", True, *whole)


def _source_changes(before: State, after: State, new_columns: set[str | None]) -> Iterator[Change]:
    old, new = ({edge["source"]: edge["job"] for edge in state.edges} for state in (before, after))
    for source in sorted(old.keys() - new.keys()):
        yield Change(None, "source", "removed", f"no longer fed by {source}", True, source, None, source, old[source])
    by_source = grouped(after.column_edges, "source")
    for source in sorted(new.keys() - old.keys()):
        fed = {edge["target_column"] for edge in by_source[source]}
        is_harmless = not old or (bool(fed) and None not in fed and fed <= new_columns)
        words = f"now fed by {source}"
        yield Change(None, "source", "added", words, not is_harmless, None, source, source, new[source])


def _inputs(state: State, renamed: dict[str, str]) -> dict[str | None, list[Row]]:
    """The edges into each column. Under None are those that decide which rows there are."""
    inputs: dict[str | None, list[Row]] = defaultdict(list)
    for edge in state.column_edges:
        inputs[renamed.get(edge["target_column"], edge["target_column"])].append(edge)
    return inputs


def _input_change(column: str | None, old: list[Row], new: list[Row]) -> Change | None:
    if (old_facts := _facts(old)) == _facts(new):
        return None
    was, now = ({_origin(edge) for edge in edges} for edges in (old, new))
    differences = (("no longer from", was - now), ("now from", now - was))
    words = [f"{lead} {_listed(names)}" for lead, names in differences if names]
    if old and new and _is_masked(old) != _is_masked(new):
        words.append("now masked" if _is_masked(new) else "no longer masked")
    is_logic = column is None or was == now or (bool(old and new) and _logic(old) != _logic(new))
    if is_logic:
        words.insert(0, "computed differently" if column else "rows chosen differently")
    job = min((edge["job"] for edge in new if _facts([edge]) - old_facts), default=(new or old)[0]["job"])
    before, after = _formula(old), _formula(new)
    if before == after:
        before, after = _formula(old, in_full=True), _formula(new, in_full=True)
    casts = recasts(_as_expressions(old), _as_expressions(new)) if was == now else []
    text = "; ".join([*words, *dict.fromkeys(cast.words for cast in casts)])
    is_breaking = not (casts and all(cast.keeps_values for cast in casts)) or _ways(old) != _ways(new)
    return Change(column, "logic" if is_logic else "source", "changed", text, is_breaking, before, after, job=job)


def _as_expressions(edges: list[Row]) -> str:
    return "; ".join(sorted({edge["expression"] or edge["source_column"] for edge in edges}))


def _ways(edges: list[Row]) -> set[tuple[str, str, bool]]:
    return {fact[:3] for fact in _facts(edges)}


def _origin(edge: Row) -> str:
    return str(Node(edge["source"], edge["source_column"]))


def _is_masked(edges: list[Row]) -> bool:
    return {edge["masked"] for edge in edges if edge["how"] in DIRECT} == {True}


def _facts(edges: list[Row]) -> set[tuple[str, str, bool, str]]:
    return {(_origin(edge), edge["how"], edge["masked"], edge["expression"] or "") for edge in edges}


def _logic(edges: list[Row]) -> set[tuple[str, bool, str]]:
    """How the inputs are used, whichever they are. A plain copy has no logic."""
    return {fact[1:] for fact in _facts(edges) if fact[1] != "copy"}


def _formula(edges: list[Row], *, in_full: bool = False) -> str | None:
    """The expressions that make a column, or else the columns that it comes from."""

    def part(edge: Row) -> str:
        if in_full:
            return f"{edge['how']} of {_origin(edge)}" + (f": {edge['expression']}" if edge["expression"] else "")
        text: str = edge["expression"] if edge["expression"] and edge["how"] != "copy" else _origin(edge)
        return text if edge["how"] in DIRECT or edge["expression"] else f"{edge['how']}: {text}"

    return "; ".join(sorted(set(map(part, edges)))) or None


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))
