"""The columns that a job names, and so fails without, though no value of theirs reaches its result.

Only an analysed plan still has them. It prints a `*` as the columns that it stood for, so a projection's form must
tell whether the job listed them.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal

from lineage_miner.parse.plans.expressions import CONSTANT, Attribute, Clause, Mention, Rows, Value
from lineage_miner.parse.plans.trees import Node, Plan

_PROJECTIONS = ("Project", "Expand")
_FEW_ALONE, _FEW_BESIDE_OTHERS, _MOST_DROPPED = 5, 3, 3
"""People do list all the columns of a table that has so few, and `drop` seldom takes more."""
_SPARKS_OWN = re.compile(r"__row_from_\w+|_(source|target)_row_present_|_row_id_")
"""The marks that a MERGE adds to whole rows."""
_FILLED = re.compile(r"coalesce\((\0|nanvl\(\0, \?\)), \?\)")

_Form = Literal["listed", "star", "either"]


def mentions(node: Node, source: Rows, rows: Rows, relations: Mapping[Value, Node], plan: Plan) -> Iterator[Mention]:
    """What one operator names. `relations` has the table or the view that each column comes straight from."""
    if "readSidePadding" in node.arguments:  # Spark's own, over a table with CHAR columns
        return
    before = {column.value for column in source.columns}
    made = [column for column in rows.columns if column.value not in before]
    named, unsure = [column.value for column in made], list[Value]()
    if node.name in _PROJECTIONS and _is_like_fillna(made, source, rows):
        named, unsure = unsure, named
    elif node.name in _PROJECTIONS and not _only_merges_keys(node, source, rows):
        by_relation = defaultdict(list)
        for column in source.columns:
            by_relation[relations.get(column.value)].append(column)
        for own in (own for relation, own in by_relation.items() if relation):
            values = {column.value for column in own}
            kept = [column for column in rows.columns if column.value in values]
            named += _copies(own, kept)
            form = _form(own, kept, made, source, rows) if kept else "star"
            if form == "star" and _changes_nothing(source, rows) and id(node) not in plan.own_projections:
                form = "either"  # people write it to pin a table's columns, more often than `select("*")`
            form = _as_parsed(form, kept, plan) if kept else form
            (named if form == "listed" else unsure).extend(column.value for column in kept if form != "star")
    yield from (Mention(tuple(values), values is named) for values in (named, unsure) if values)


def all_named(rows: Rows) -> Mention:
    return Mention(tuple(column.value for column in rows.columns))


def of_equal_width(inputs: list[Rows]) -> list[Mention]:
    """What a set operation needs: every column, unless its inputs would all lose it together."""
    with_rows = [rows for rows in inputs if any(column.value is not CONSTANT for column in rows.columns)]
    return list(map(all_named, inputs)) if len({frozenset(rows.datasets()) for rows in with_rows}) > 1 else []


def _changes_nothing(source: Rows, rows: Rows) -> bool:
    return [column.id for column in source.columns] == [column.id for column in rows.columns]


def _is_like_fillna(made: list[Attribute], source: Rows, rows: Rows) -> bool:
    """Whether a projection only fills the nulls of several columns, as `fillna(0)` does without naming any."""
    has_same_columns = [column.name for column in source.columns] == [column.name for column in rows.columns]
    return has_same_columns and len(made) > 1 and all(_FILLED.fullmatch(column.value.text) for column in made)


def _only_merges_keys(node: Node, source: Rows, rows: Rows) -> bool:
    """Whether a projection is all that a join gives, less a second copy of its keys."""
    if node.children[0].name != "Join":
        return False
    keys = _join_keys(source)
    others = ([c.id for c in each.columns if keys.isdisjoint([c.value, *c.value.inputs])] for each in (source, rows))
    return next(others) == next(others)


def _join_keys(rows: Rows) -> set[Value]:
    joins = (fact.value for fact in rows.facts if isinstance(fact, Clause) and fact.how == "join")
    return {key for condition in joins for key in condition.inputs}


def _copies(own: list[Attribute], kept: list[Attribute]) -> Iterator[Value]:
    """The columns that are given a second name. One that is only renamed may be missing for `withColumnRenamed`."""
    ids = {column.id for column in own}
    plain = {column.value for column in kept if column.id in ids}
    return (column.value for column in kept if column.id not in ids and column.value in plain)


def _form(own: list[Attribute], kept: list[Attribute], made: list[Attribute], source: Rows, rows: Rows) -> _Form:
    """Whether the columns that a projection keeps of one relation were listed, or went by a `*` or its kin."""
    keys, distinct = _join_keys(source), dict.fromkeys(column.value for column in own)
    places = {value: place for place, value in enumerate(distinct) if value not in keys}  # USING moves those
    order = list(dict.fromkeys(places[column.value] for column in kept if column.value in places))
    if order != sorted(order):
        return "listed"
    ids, new_names = {column.id for column in own}, {column.name for column in made}
    still_there = {column.value for column in kept}
    renamed = len(still_there - {column.value for column in kept if column.id in ids})
    missing = [column.name for column in own if column.value in places and column.value not in still_there]
    replaced = sum(name in new_names for name in missing)
    if dropped := len(missing) - replaced:
        is_like_a_drop = dropped <= _MOST_DROPPED < len(kept) and not made and not renamed
        return "either" if is_like_a_drop else "listed"
    if renamed == len(own):  # Spark itself gives a stream's columns new ids under the same names
        return "star" if [column.name for column in kept] == [column.name for column in own] else "listed"
    if any(_SPARKS_OWN.fullmatch(name) for name in new_names):
        return "star"
    # `withColumn` and `withColumnRenamed` change one column at a time.
    if (replaced or renamed) and renamed + len(made) > 1:
        return "either"
    is_alone = len(rows.columns) == len(own) and not (replaced or renamed)
    return "either" if len(own) <= (_FEW_ALONE if is_alone else _FEW_BESIDE_OTHERS) else "star"


def _as_parsed(form: _Form, kept: list[Attribute], plan: Plan) -> _Form:
    """The form as the parsed plan has it, which for a query in SQL is as it was written."""
    names = {column.name.lower() for column in kept}
    if any(names <= listed for listed in plan.select_lists):
        return "listed"
    return "star" if form == "either" and plan.is_as_written else form
