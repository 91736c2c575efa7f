"""Which columns and assets have been labelled sensitive, by mined descriptions or by declarations."""

from __future__ import annotations

from collections import defaultdict

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.graph.names import Node
from lineage_miner.graph.schemas import ever_known
from lineage_miner.model import NOT_SENSITIVE, STAR
from lineage_miner.naming.patterns import is_literal, matches


def labelled(inquiry: Inquiry) -> dict[Node, set[str]]:
    """A label on a whole asset is on its column `*`."""
    said = [(Node(row["asset"], row["column"] or STAR), row["sensitivity"]) for row in inquiry.descriptions]
    declared = list(inquiry.declared.labels()) if inquiry.declared else []
    columns = defaultdict(list)
    for asset, column in ever_known(inquiry.store, sorted({asset for asset, pattern, _ in declared if pattern})):
        columns[asset].append(column)
    for asset, pattern, label in declared:
        found = [column for column in columns[asset] if matches([pattern], column)] if pattern else [STAR]
        # A column that no log names may still be behind a `select *`.
        said += ((Node(asset, name), label) for name in found or ([pattern] if is_literal(pattern or "*") else []))
    labels: dict[Node, set[str]] = defaultdict(set)
    for node, label in said:
        if names := {name.strip().lower() for name in (label or "").split(",")} - {"", *NOT_SENSITIVE}:
            labels[node] |= names
    return dict(labels)
