"""The rows of a MERGE into an Iceberg table, where the plan is an extended one and so prints none of its clauses."""

from __future__ import annotations

import re

from lineage_miner.core.model import Gap, Reason
from lineage_miner.parse.plans.expressions import CONSTANT, Attribute, Clause, Rows
from lineage_miner.parse.plans.trees import Node, attributes, last_list

MATCHED_BY_NAME = Gap(Reason.CUT_PLAN, "an extended plan leaves out a MERGE's clauses, so columns are matched by name")
_SPARKS_OWN = re.compile(r"__row_\w+|_(?:file|pos|spec_id|partition|row_id|last_updated_sequence_number)")
_LISTS_ITS_COLUMNS = re.compile(r"Project|\w*Aggregate|\w*Scan")


def merged_by_name(node: Node, joined: Rows, physical: Node) -> Rows:
    """Each column of the target from the source's column of its name, if some clause uses that.

    Unless the two have just the same columns, as for a `*`, any that a clause uses may also go elsewhere.
    """
    names = [column.name for column in joined.columns]
    width = names.index("__row_from_target") if "__row_from_target" in names else 0  # one that only inserts has none
    kept = _as_optimised(physical, {column.id for column in joined.columns[:width]})
    own = (column for column in joined.columns[width:] if not _SPARKS_OWN.fullmatch(column.name))
    used = [column for column in own if kept is None or re.search(rf"(?<!\w){re.escape(column.name)}#", kept)]
    by_name = {column.name.lower(): column.value for column in used}
    outputs = attributes(last_list(node.arguments) or "")
    columns = [Attribute(*named, by_name.get(named.name.lower(), CONSTANT)) for named in outputs]
    written = sorted(named.name.lower() for named in outputs if not _SPARKS_OWN.fullmatch(named.name))
    is_like_a_star = written == sorted(column.name.lower() for column in used)
    unplaced = (Clause("unplaced", column.value) for column in used if not is_like_a_star)
    return joined.giving(columns).knowing([*unplaced, *[MATCHED_BY_NAME] * bool(used)])


def _as_optimised(physical: Node, of_target: set[int]) -> str | None:
    """The first list of the source's columns below the clauses, which the optimiser has cut to what they use."""
    node = next((each for each in physical.walk() if each.name == "MergeRows"), None)
    while node and not _LISTS_ITS_COLUMNS.fullmatch(node.name):
        is_source_first = node.name == "Union" or "LeftAnti" in node.arguments
        node = node.children[0 if is_source_first else -1] if node.children else None
    if node is None or " more field" in node.arguments:
        return None
    return re.sub(r"#(\d{1,18})", lambda id_: "" if int(id_[1]) in of_target else "#", node.arguments)
