"""Which columns and assets have been labelled sensitive, by mined descriptions or by declarations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.graph.names import Node
from lineage_miner.graph.schemas import ever_known, own_columns
from lineage_miner.model import STAR, sensitive_labels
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
        if pattern and is_literal(pattern) and inquiry.has_unknown_columns(asset):
            found = found or [pattern.lower()]  # no log names it, but it may be behind a `select *`
        said += ((Node(asset, name), label) for name in found)
    labels: dict[Node, set[str]] = defaultdict(set)
    for node, label in said:
        if names := sensitive_labels(label):
            labels[node] |= names
    return dict(labels)


def stray_labels(inquiry: Inquiry) -> Iterator[str]:
    """The labels that nothing bears, as when a name is mistyped."""
    for entry in inquiry.declarations.assets if inquiry.declarations else ():
        if entry.sensitivity or entry.columns:
            meanings, where = inquiry.names.meanings(entry.name), f"{entry.where}: {entry.name}"
            if len(meanings) != 1:
                yield f"{where} could mean several assets" if meanings else f"{where} matches no asset"
                continue
            columns = {
                column
                for asset in meanings[0]
                for column in own_columns(inquiry.store, asset, inquiry.moment) or [STAR]
            }
            for pattern in entry.columns:
                if STAR in columns and not is_literal(pattern):
                    yield f"{where} has columns that are not known, and {pattern} may match them"
                elif STAR not in columns and not any(matches([pattern], column) for column in columns):
                    yield f"{where} has no column {pattern}"
    yield from (gap["detail"] for gap in inquiry.tracer.designs.gaps() if gap["reason"] == "unknown_name")
