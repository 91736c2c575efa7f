"""Tables that are made in the same way from the same sources."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.edges import grouped, holding
from lineage_miner.graph.sql_words import bare_words, choice_of_rows, plainly, told_apart
from lineage_miner.graph.walk import UNPLACED, Row
from lineage_miner.store.selections import Among


class Twins(NamedTuple):
    assets: list[str]
    sources: list[str]
    has_literals: bool
    """They may then differ in those, as a table for each region does."""


def duplicates(inquiry: Inquiry, sources: Mapping[str, set[str]]) -> Iterator[Twins]:
    """Whatever their columns are called."""
    alike = defaultdict(list)
    for target, feeding in sources.items():
        alike[frozenset(feeding)].append(target)
    suspects = [target for feeding, targets in alike.items() if feeding and len(targets) > 1 for target in targets]
    stored = inquiry.store.select("column_edges", where=[Among("target", suspects)])
    into = grouped(holding(stored, inquiry.moment).to_pylist(), "target")
    texts = statement_texts(inquiry.store, {edge["shape_id"] for edges in into.values() for edge in edges})
    same: dict[object, list[str]] = defaultdict(list)
    statements = {target: " ".join(sorted({texts.get(e["shape_id"], "") for e in into[target]})) for target in into}
    for target, edges in into.items():
        if not any(edge["how"] == UNPLACED for edge in edges):
            words = bare_words(statements[target])
            same[frozenset(sources[target]), _recipe(edges), (*choice_of_rows(words), *told_apart(words))].append(
                target
            )
    for twins in (sorted(targets) for targets in same.values() if len(targets) > 1):
        yield Twins(twins, sorted(sources[twins[0]]), any("?" in statements[twin] for twin in twins))


def _recipe(edges: list[Row]) -> frozenset[object]:
    return frozenset(
        (
            column is None,
            frozenset((e["source"], e["source_column"], e["how"], plainly(e["expression"] or "")) for e in each),
        )
        for column, each in grouped(edges, "target_column").items()
    )
