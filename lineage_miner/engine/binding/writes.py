"""A bound query's outputs, placed in the columns of a target."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from lineage_miner.core.dialects import Dialect
from lineage_miner.core.fields import MIXED, FieldMap, stated
from lineage_miner.core.model import STAR, Gap, Link, NotUnderstoodError, Read, Reason
from lineage_miner.engine.binding.needs import narrowed
from lineage_miner.engine.binding.queries import Binder, known_width, renamed
from lineage_miner.engine.binding.scope import Call, Column, Findings, Rows, all_origins, passed
from lineage_miner.engine.definitions import TEMPORARY, Resolved, is_temporary
from lineage_miner.parse.ir import Create, Cte, Fetch, Name, Table, Write, nodes_in

_Placed = list[tuple[str | None, Column]]


class Bound(NamedTuple):
    links: frozenset[Link]
    reads: frozenset[Read]
    gaps: frozenset[Gap]
    columns: tuple[str, ...]
    """The names of the outputs."""
    applies: bool = True
    """False if the write turns out to set no column of this target."""
    calls: tuple[Call, ...] = ()
    misfits: int = 0
    """How often the branches of a set operation differ in width, as far as the schemas tell."""


def bind(
    effect: Fetch | Write | Create, tables: Mapping[Name, Resolved], variables: Mapping[str, Resolved], dialect: Dialect
) -> Bound:
    try:
        return _with_columns(effect, tables, Findings(dialect, variables))
    except NotUnderstoodError as error:
        gap = error.gap
    except RecursionError:
        gap = Gap(Reason.TOO_COMPLEX, "nested too deeply")
    except Exception as error:  # no one statement may fail the job
        gap = Gap(Reason.INTERNAL_ERROR, f"its columns could not be resolved ({type(error).__name__})")
    return _tables_only(effect, tables, gap)


def with_overloads(bound: Bound, names: Iterable[Name]) -> Bound:
    """A bound query that may also call the user's overloads of some built-in functions."""
    results = {f"{TEMPORARY}{name.parts[0]}()": name for name in names}
    links = (link for result in results for link in (Link(result), Link(result, STAR, None, "unplaced")))
    calls = (Call(name, None, None, result) for result, name in results.items())
    return bound._replace(links=bound.links.union(links), calls=(*bound.calls, *calls))


def _tables_only(effect: Fetch | Write | Create, tables: Mapping[Name, Resolved], gap: Gap) -> Bound:
    nodes = list(nodes_in(effect.query))
    ctes = {(node.name.lower(),) for node in nodes if isinstance(node, Cte)}
    names = [node.name for node in nodes if isinstance(node, Table) and not node.is_target]
    assets = {tables[name].asset or "" for name in names if tuple(map(str.lower, name.parts)) not in ctes} - {""}
    reads = frozenset(Read(asset) for asset in assets if not is_temporary(asset))
    return Bound(frozenset(() if isinstance(effect, Fetch) else map(Link, assets)), reads, frozenset([gap]), ())


def _with_columns(effect: Fetch | Write | Create, tables: Mapping[Name, Resolved], findings: Findings) -> Bound:
    rows = Binder(tables, findings).query(effect.query) if effect.query else Rows()
    placed: _Placed = []
    is_sure = all(gap.reason.is_about_a_name for gap in findings.gaps)  # another gap may have hidden a use
    if isinstance(effect, Create):
        rows = renamed(rows, effect.columns, findings)
        if effect.target.space == "routine" and len(rows.columns.all) == 1 and rows.columns.all[0].fields:
            rows = Rows(rows.columns.all[0].fields, rows.origins)  # a record that is returned is a row
        placed = _by_own_names(rows, findings, complain=effect.target.space not in ("variable", "routine"))
    elif isinstance(effect, Write):
        placed = _place(effect, rows, tables[effect.target], findings)
    applies = not (isinstance(effect, Write) and effect.match == "own_names" and not placed)
    links = frozenset(() if isinstance(effect, Fetch) else _links(placed, rows))
    reads: Iterable[Read] = findings.reads
    kept = effect.used if isinstance(effect, Create) else None
    if is_sure and (findings.is_partial or kept is not None):
        reads, links = narrowed(findings, rows, kept, links)
    if isinstance(effect, Fetch) and effect.is_probe:
        reads = (read for read in reads if read.field is not None)
    if isinstance(effect, Write) and is_temporary(tables[effect.target].asset or ""):
        links = frozenset(map(_into_any_field, links))
    return Bound(
        links,
        frozenset(_with_assets(read for read in reads if not is_temporary(read.asset))),
        frozenset(findings.gaps),
        tuple(name for name, _ in placed if name),
        applies,
        tuple(findings.calls.values()),
        findings.misfits,
    )


def _into_any_field(link: Link) -> Link:
    """A link into a temporary table, whose types may have other names for the fields of a struct that is built."""
    if not any(each.target for each in link.fields):
        return link
    return link._replace(fields=stated((FieldMap(each.source) for each in link.fields), link.how))


def _with_assets(reads: Iterable[Read]) -> Iterator[Read]:
    for read in reads:
        yield Read(read.asset)
        if read.column:
            yield read


def _links(placed: _Placed, rows: Rows) -> Iterator[Link]:
    yield from rows.origins
    for name, column in placed:
        origins = column.origins if name else passed(column.origins, "unplaced")
        if name == STAR:  # the fields of a struct have become columns, whose names are not known
            structs = {origin for origin in origins if origin.source_column != STAR}
            origins = (origins - structs) | passed(structs, "copy", step=MIXED)
        for origin in origins:
            yield origin._replace(target_column=name) if origin.source_column else origin


def _by_own_names(rows: Rows, findings: Findings, complain: bool = True) -> _Placed:
    if complain:
        for column in rows.columns.open:
            sources = ", ".join(sorted({origin.source for origin in column.origins if origin.source_column}))
            if sources:
                findings.gap(Reason.UNKNOWN_SCHEMA, f"the columns that * takes from {sources}")
    return [(c.name or c.label.lower() or f"_col{index}", c) for index, c in enumerate(rows.columns.all)]


def _place(write: Write, rows: Rows, target: Resolved, findings: Findings) -> _Placed:
    is_known = STAR not in target.columns
    if write.match == "none":
        return []
    if write.target.space in ("stage", "location") and write.match == "position" and not write.columns:
        return [(None if column.name == STAR else column.name, column) for column in rows.columns.all]
    if write.match == "position":
        return _by_position(write, rows.columns.all, target, findings)
    if write.match == "own_names" and not is_known:
        findings.gap(Reason.AMBIGUOUS_COLUMN, "which table of the UPDATE has a column that it sets")
        return []
    spelling = {name.lower(): name for name in target.columns}
    if write.match == "name" or not is_known:
        return [(_spelt(name, target, spelling), column) for name, column in _by_own_names(rows, findings)]
    placed: _Placed = []
    for name in target.columns:
        found = rows.columns.named_loosely(name) or [c.called(name) for c in rows.columns.could_hold(name)]
        placed += [(name, column) for column in found]
    return placed


def _spelt(name: str | None, target: Resolved, spelling: dict[str, str]) -> str | None:
    return name if name is None or name in target.columns else spelling.get(name.lower(), name)


def _by_position(write: Write, columns: list[Column], target: Resolved, findings: Findings) -> _Placed:
    spelling = {name.lower(): name for name in target.columns}
    skipped = {*write.fixed, *write.last, *target.generated}
    listed = [_spelt(name, target, spelling) for name in write.columns if name not in write.fixed]
    names = listed or [name for name in target.columns if name not in skipped]
    names += [name for name in write.last if name not in names]
    head = min(known_width(columns), names.index(STAR) if STAR in names else len(names))
    # Where the number of columns is certain, those after the last star can be counted from the end.
    tail = 0
    if head < len(columns) and (listed or write.last):
        tail = min(
            known_width(columns[::-1]), len(columns) - head, len(names if listed else write.last), len(names) - head
        )
    if STAR not in names and all(column.name != STAR for column in columns) and len(columns) != len(names):
        allows_fewer = findings.dialect.too_few_values == "fill_the_first" and len(columns) < len(names)
        if not allows_fewer and any(column.origins for column in columns):
            findings.gap(Reason.UNKNOWN_COLUMN, f"{len(columns)} values for the {len(names)} columns of {target.asset}")
            if len(columns) > len(names) or findings.dialect.too_few_values == "skip_identities":
                return [(None, column) for column in columns]
    unplaced = columns[head : len(columns) - tail]
    if any(origin.source_column for origin in all_origins(unplaced)):
        findings.gap(Reason.UNKNOWN_SCHEMA, f"which columns of {target.asset} are filled by position")
    return [
        *zip(names[:head], columns, strict=False),
        *((None, column) for column in unplaced),
        *zip(names[len(names) - tail :], columns[len(columns) - tail :], strict=True),
    ]
