"""MERGE, UPDATE and DELETE on an Iceberg table, which Spark mostly turns into a query that writes whole rows again."""

from __future__ import annotations

import re

from lineage_miner.assets.names import parts_of
from lineage_miner.core.model import Gap, Reason
from lineage_miner.parse.ir import Name
from lineage_miner.parse.plans.expressions import (
    CONSTANT,
    LOST,
    Attribute,
    Clause,
    Mention,
    Rows,
    Said,
    Shown,
    Value,
    any_of,
)
from lineage_miner.parse.plans.trees import Node, attributes, last_list

MATCHED_BY_NAME = Gap(Reason.CUT_PLAN, "a MERGE's clauses are not printed in full, so columns are matched by name")
_SPARKS_OWN = re.compile(r"__row_\w+|_(?:file|pos|spec_id|partition|row_id|last_updated_sequence_number)")
_EITHER_WAY = re.compile(r"if \(.*\) \0 else \0", re.DOTALL)
_STRING = re.compile(r"'(?:[^']|'')*'")
_COMPARED = re.compile(r"(?<![\w.])((?:`[^`]+`|[^\W\d]\w*)(?:\.(?:`[^`]+`|\w+))*) (?:[<>=!]+|IS|IN|LIKE) ")
_LISTS_ITS_COLUMNS = re.compile(r"Project|\w*Aggregate|\w*Scan")


def deleted_by_filters(node: Node, target: Name) -> Rows:
    """A DELETE that the table does by itself. Its conditions are printed as SQL, in which a column has no id."""
    conditions = _STRING.sub("?", node.arguments.partition(", [")[2])
    if "'" in conditions:  # an older Spark does not escape a quote, so a literal could pass for a column
        return Rows().knowing([target, LOST])
    names = dict.fromkeys(parts_of(name)[0].lower() for name in _COMPARED.findall(conditions))
    clauses = [Clause("filter", Value(name, dataset=target)) for name in names]
    return Rows().knowing([Shown.ANALYSED, target, *clauses] if clauses else [])


def without_carried_values(rows: Rows, target: Name, *, is_merge: bool) -> Rows:
    """The rows less the old values that are only written again, which the job neither names nor needs."""
    columns, carried, conditions = [], set(), []
    for column in rows.columns:
        value, inputs = column.value, column.value.inputs
        if _EITHER_WAY.fullmatch(value.text) and inputs[-1] is inputs[-2]:  # an UPDATE's condition, for each column
            carried.add(value)
            conditions += [Clause("filter", each) for each in inputs[:-2]]
            value = inputs[-1]
        ways = value.inputs if is_merge and value.text.startswith("union(") else (value,)
        old = [way for way in ways if (way.dataset, way.text) == (target, column.name.lower())]
        carried.update(old)
        if len(old) < len(ways) or is_merge:  # which may set a constant, and that leaves no trace beside the old value
            columns.append(column._replace(value=any_of([w for w in ways if w not in old])) if old else column)
    facts = (_without(fact, carried) if isinstance(fact, Mention) else fact for fact in rows.facts)
    return Rows(columns, dict.fromkeys([*facts, *conditions]))


def _without(mention: Mention, values: set[Value]) -> Mention:
    return mention._replace(values=tuple(value for value in mention.values if value not in values))


def merged_by_name(node: Node, joined: Rows, physical: Node) -> Rows:
    """The rows of a MERGE whose clauses are cut, or not printed at all, as in an extended plan.

    Each column of the target comes from the source's column of its name, if some clause uses that.
    Unless the two have just the same columns, as for a `*`, any that a clause uses may also go elsewhere.
    """
    names = [column.name for column in joined.columns]
    width = names.index("__row_from_target") if "__row_from_target" in names else 0  # one that only inserts has none
    kept = None if "Input" in node.fields else _as_optimised(physical, {old.id for old in joined.columns[:width]})
    own = (column for column in joined.columns[width:] if not _SPARKS_OWN.fullmatch(column.name))
    used = [column for column in own if kept is None or re.search(rf"(?<!\w){re.escape(column.name)}#", kept)]
    by_name = {column.name.lower(): column.value for column in used}
    outputs = attributes(last_list(node.arguments) or "")
    shown = [named.name for named in outputs[1:] if named.name]
    if len(outputs) == width + 1 and shown == names[: len(shown)]:  # after the row's operation come the old columns
        outputs[1:] = (named._replace(name=name) for named, name in zip(outputs[1:], names, strict=False))
    columns = [Attribute(*named, by_name.get(named.name.lower(), CONSTANT)) for named in outputs]
    written = sorted(named.name.lower() for named in outputs if not _SPARKS_OWN.fullmatch(named.name))
    is_like_a_star = written == sorted(column.name.lower() for column in used)
    unplaced = (Clause("unplaced", column.value) for column in used if not is_like_a_star)
    # A `*` would have used a source column for each of the target's.
    unsure = [Said("unsure", name) for name in written if name not in by_name]
    listed = [Said("writer", "lists"), *unsure] if unsure else []
    return joined.giving(columns).knowing([*unplaced, *listed, *[MATCHED_BY_NAME] * bool(used)])


def _as_optimised(physical: Node, of_target: set[int]) -> str | None:
    """The first list of the source's columns below the clauses, which the optimiser has cut to what they use."""
    node = next((each for each in physical.walk() if each.name == "MergeRows"), None)
    while node and not _LISTS_ITS_COLUMNS.fullmatch(node.name):
        is_source_first = node.name == "Union" or "LeftAnti" in node.arguments
        node = node.children[0 if is_source_first else -1] if node.children else None
    if node is None or " more field" in node.arguments:
        return None
    return re.sub(r"#(\d{1,18})", lambda id_: "" if int(id_[1]) in of_target else "#", node.arguments)
