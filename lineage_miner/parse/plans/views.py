"""How an analysed plan shows a view: as a projection that casts each column of its query to the type that it has."""

from __future__ import annotations

import re

from lineage_miner.assets.names import parts_of
from lineage_miner.parse.ir import Name
from lineage_miner.parse.plans.expressions import Rows
from lineage_miner.parse.plans.names import DOTTED_NAME, QUOTED_NAME, Names
from lineage_miner.parse.plans.trees import Node

_CAST = re.compile(r"cast\(\0 as [^\0]*\)")
_QUERIES = ("Project", "Aggregate", "Distinct", "Union", "Sort", "GlobalLimit", "WithCTE", "Intersect", "Except")


def lasting_view(node: Node, rows: Rows, names: Names) -> Name | None:
    """The view in a catalog that a View or a SubqueryAlias stands for, given the rows beneath it."""
    if node.name == "View":
        parts = parts_of(found[1]) if (found := re.match(rf"\(?({QUOTED_NAME})", node.arguments)) else []
        return names.table(parts) if len(parts) > 1 and parts[-2] != "global_temp" else None
    # Iceberg leaves only an alias, with the name as the job wrote it.
    [top, *_] = node.children
    parts = parts_of(node.arguments) if re.fullmatch(DOTTED_NAME, node.arguments) else []
    if not (parts and top.name == "Project" and top.arguments.startswith("[cast(")):
        return None
    if len(parts) == 1 and not (only_casts(top, rows) and any(each.name == "RelationV2" for each in top.walk())):
        return None
    catalogs = (table.parts[0] for table in rows.datasets() if isinstance(table, Name) and table.space == "table")
    return names.table([*(next(catalogs, names.catalog), names.schema)[: max(0, 3 - len(parts))], *parts])


def only_casts(top: Node, rows: Rows, *, is_lasting: bool = False) -> bool:
    """Whether an operator is the projection that Spark puts on top of a view's query."""
    is_on_a_query = top.name == "Project" and any(is_lasting or child.name in _QUERIES for child in top.children)
    return is_on_a_query and all(_CAST.fullmatch(column.value.text) for column in rows.columns)
