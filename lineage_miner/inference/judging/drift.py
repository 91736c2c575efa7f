"""What a table's children say together about how it has changed since they were made.

Without this, one child's old rows would make it a better parent to its siblings than their real one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from lineage_miner.inference.judging.matches import Findings, Match
from lineage_miner.inference.judging.rows import SURE_BITS

_MOSTLY, _MANY_ROWS = 0.8, 200

_Children = list[tuple[Findings, Match]]
"""Each child, and its match with one parent."""


def with_drift(found: Mapping[str, Findings]) -> dict[str, Findings]:
    families: dict[str, _Children] = defaultdict(list)
    for child in found.values():
        for match in child.matches:
            if not match.is_grouped and match.bits > SURE_BITS and match.share > _MOSTLY:
                families[match.parent] += [(child, match)] if child.rows <= match.parent_rows else []
    edited = {parent: _edited_columns(children) for parent, children in families.items()}
    added = {parent: _rows_added(children) for parent, children in families.items()}

    def marked(child: Findings, match: Match) -> Match:
        was_edited = any(each.source in edited.get(match.parent, ()) for each in match.links)
        if not (rows_added := added.get(match.parent, 0)) and not was_edited:
            return match
        # Its counts are no longer those that a filter saw, but another table may have kept them.
        kept = [other for other in child.matches if other.parent_rows == match.parent_rows - rows_added]
        is_filter = match.is_filter or any(other.is_filter for other in kept)
        return replace(match, was_edited=was_edited, rows_added=rows_added, is_filter=is_filter)

    return {
        table: replace(child, matches=[marked(child, match) for match in child.matches])
        for table, child in found.items()
    }


def _edited_columns(children: _Children) -> set[str]:
    """Those that several children lack rows for, and that none confirms."""
    confirmed = {
        each.source
        for _, match in children
        if match.share == 1 and (match.is_exact or match.tested >= _MANY_ROWS)
        for each in match.links
    }
    doubted = [{each.source for each in match.links} - confirmed for _, match in children if match.share < 1]
    doubted = [columns for columns in doubted if columns]
    return set().union(*doubted) if len(doubted) > 1 else set()


def _rows_added(children: _Children) -> int:
    """Where the largest child has nearly all rows, no filter tells why it lacks the others, and no sibling has them."""
    if not children:
        return 0
    largest, match = max(children, key=lambda each: each[0].rows)
    is_chosen = match.is_filter or match.is_deduplicated or match.covered == 1
    if is_chosen or largest.rows <= _MOSTLY * match.parent_rows:
        return 0
    siblings = (child for child, own in children if own.share == 1)
    in_largest = (m for child in siblings for m in child.matches if m.parent == largest.table and not m.is_grouped)
    return 0 if any(each.share < 1 for each in in_largest) else match.parent_rows - largest.rows
