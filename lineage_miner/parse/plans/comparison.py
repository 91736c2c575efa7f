"""Reduces two plans to texts that are compared as SQL is, leaving aside how Spark ran them and how it logged them."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from lineage_miner.parse.plans.outline import Join, Outline, Term, outline_of
from lineage_miner.parse.plans.text import as_select

_ACTIONS = frozenset("merge update delete updates deletes inserts".split())
_LIST_OF_CONSTANTS = re.compile(r" (?:IN|INSET) \?")
_MAY_BE_FOLDED = re.compile(r"\(\? (?:AND|OR) | (?:AND|OR) \?\)|WHEN \? |if \?|isnotnull\(")
_NOT_IN = re.compile(r"\(\(([^()]+)\) OR isnull\(\(\1\)\)\)")
_NOT_NULL = "isnotnull("
_OUTER = ("left", "full")
_Inputs = frozenset[tuple[str, str]]


class Comparable(NamedTuple):
    before: str
    after: str
    """Without the columns that are `added`. It equals `before` if nothing else is seen to differ."""
    added: list[str]
    is_partial: bool = False
    """Whether they were logged so differently that only their sources, columns and outer joins were compared."""


def comparable(before: str, after: str) -> Comparable:
    """Two shapes of plans as texts that have only what both of them show."""
    old, new = (outline_of(shape, to_compare=True) for shape in (before, after))
    old, new = _without_nulls(old), _without_nulls(new)
    had = {name for name, _ in old.columns}
    added = [name for name, _ in new.columns if name and name not in had] if had and "" not in had else []
    new = replace(new, columns=tuple(column for column in new.columns if column[0] not in added))
    is_first_build = "first_build" in old.words("writer")
    # A job that builds its table on the first night, and from then on merges into it, has not changed.
    is_like = _printing(old) == _printing(new) and not (is_first_build and "merge" in new.words("writer"))
    is_exact = is_like and _printing(old)[0] != "unknown"
    modes = _mode(old, is_exact=is_exact), _mode(new, is_exact=is_exact)
    is_same_mode = (
        modes[0] == modes[1] or is_first_build or "may_append" in new.words("writer") or _may_be_same_mode(old, new)
    )
    if is_same_mode and not is_like and not _shows_a_change(old, new):
        return Comparable("", "", added if not old.gaps else [], is_partial=_printing(old) != _printing(new))
    was, now = ("", "") if is_same_mode else modes
    return Comparable(f"{was} {_text(old)}", f"{now} {_text(new)}", added)


def _without_nulls(outline: Outline) -> Outline:
    """The outline less the columns that may only be filled with NULL because the table has them."""
    unsure = outline.listed("unsure")
    return replace(
        outline, columns=tuple((name, it) for name, it in outline.columns if it.inputs or name not in unsure)
    )


def _printing(outline: Outline) -> tuple[str, bool]:
    """Which plan the log showed, and whether it was cut. The shapes of earlier releases do not say."""
    said = outline.words("plan")
    kind = "unknown" if not said else "physical" if "physical" in said else "analysed"
    return kind, "cut_plan" in outline.gaps


def _mode(outline: Outline, *, is_exact: bool) -> str:
    writer = outline.words("writer")
    if outline.verb == "append" and "overwrites" in writer:  # whether it is only some rows depends on the printing
        return "overwrite some" if is_exact else "overwrite"
    return " ".join(sorted(writer & _ACTIONS)) or ("overwrite" if outline.verb == "create" else outline.verb)


def _may_be_same_mode(old: Outline, new: Outline) -> bool:
    """An earlier release had `append` for all but a whole overwrite, and `create` for any write that made its table."""
    verbs = [each.verb for each in (old, new) if "writer" not in each.lines]
    return len(verbs) == 1 and (verbs == ["create"] or (old.verb == "append") == (new.verb == "append"))


def _text(outline: Outline) -> str:
    """The query, with the order of its columns and of its inner joins left out. Schemas show the former."""
    inner = sorted({term for join in outline.joins if join.kind == "inner" for term in join.conditions}, key=_text_of)
    others = sorted((join for join in outline.joins if join.kind != "inner"), key=lambda join: join[:2])
    joins = (*others, *([Join("inner", (), tuple(inner))] if inner else ()))
    columns = tuple(sorted(outline.columns, key=lambda column: (column[0], column[1].text)))
    compared = _inputs([term for term in outline.conditions if not term.text.startswith(_NOT_NULL)])
    filters = (t for t in outline.clauses["filter"] if not (t.text.startswith(_NOT_NULL) and _inputs([t]) <= compared))
    clauses = outline.clauses | {"filter": tuple(filters)}
    text = as_select(replace(outline, columns=columns, joins=joins, clauses=clauses))
    # The optimiser picks among these by the number of constants, and by the size of a table.
    return _NOT_IN.sub(r"\1", _LIST_OF_CONSTANTS.sub(" = ?", text))


def _text_of(term: Term) -> str:
    return term.text


def _shows_a_change(old: Outline, new: Outline) -> bool:
    """Whether two plans that were printed in different ways differ by more than the optimiser or a cut accounts for."""
    was, now = dict(old.columns), dict(new.columns)
    is_merge = any("merge" in each.words("writer") for each in (old, new))
    if not (new.gaps or is_merge) and any(was[name].inputs for name in was.keys() - now.keys() - {""}):
        return True
    kinds, (before, after) = (_printing(old)[0], _printing(new)[0]), (_tables(old), _tables(new))
    # The optimiser removes a source that cannot matter, and an earlier release missed some.
    may_lose, may_gain = (kinds[side] != kinds[1 - side] and kinds[side] != "physical" for side in (0, 1))
    lost, gained = before - after, after - before
    if (lost and (gained or not may_lose)) or (gained and not (may_gain or "unknown" in kinds)):
        return True
    if old.gaps or new.gaps:
        return False
    both = {*map(_undated, old.sources)} & {*map(_undated, new.sources)}
    for name in was.keys() & now.keys():
        one, other = ({it for it in _inputs([term]) if it[0] in both} for term in (was[name], now[name]))
        if not (one <= other or other <= one):
            return True
    is_alike = len(both) == len(old.sources) == len(new.sources) and "unknown" not in kinds and not is_merge
    return is_alike and _picks_other_rows(*((old, new) if kinds[0] == "analysed" else (new, old)))


def _tables(outline: Outline) -> set[str]:
    """Its sources but for its target and for paths, of which a plan may list only some."""
    return {_undated(source) for source in outline.sources if "/" not in source and source not in outline.targets}


def _picks_other_rows(analysed: Outline, physical: Outline) -> bool:
    conditions = analysed.conditions, physical.conditions
    foldable = _inputs([term for each in conditions for term in each if _MAY_BE_FOLDED.search(term.text)])
    if _inputs(conditions[0]) - foldable != _inputs(conditions[1]) - foldable:
        return True
    return bool(_lasting_outer_joins(analysed) - _outer_joins(physical) or _inner_made_outer(analysed, physical))


def _undated(dataset: str) -> str:
    return re.sub(r"\d+", "0", dataset)


def _inputs(terms: list[Term]) -> _Inputs:
    """The top columns that some expressions are made of."""
    return frozenset((_undated(dataset), name.partition(".")[0]) for term in terms for dataset, name in term.inputs)


def _outer_joins(outline: Outline) -> Counter[str]:
    return Counter(join.kind for join in outline.joins if join.kind in _OUTER)


def _lasting_outer_joins(analysed: Outline) -> Counter[str]:
    """The outer joins that the optimiser cannot make inner, as no other condition is on the rows that they pad."""
    lasting: Counter[str] = Counter()
    for join in (join for join in analysed.joins if join.kind in _OUTER):
        others = [term for term in analysed.conditions if term not in join.conditions]
        padded = join.side if join.kind == "left" else analysed.sources
        is_own = len(analysed.sources) > len(join.side) > 0  # or else it may be removed, and its source stay
        if is_own and not any(dataset in padded for term in others for dataset, _ in term.inputs):
            lasting[join.kind] += 1
    return lasting


def _inner_made_outer(analysed: Outline, physical: Outline) -> bool:
    """Whether the physical plan has an outer join to datasets that the analysed one has only on an inner join."""
    inner = {join.side for join in analysed.joins if join.kind == "inner"}
    inner -= {join.side for join in analysed.joins if join.kind != "inner"}
    has_only_joins = len(analysed.joins) == len(physical.joins)  # a subquery runs as one more
    return has_only_joins and any(join.kind in _OUTER and join.side in inner for join in physical.joins)
