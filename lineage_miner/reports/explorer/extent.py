"""Which assets a page holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import count
from typing import NamedTuple

from lineage_miner.errors import ConfigError
from lineage_miner.graph.designs import Designs
from lineage_miner.graph.hints import sketched
from lineage_miner.graph.timeline import Link
from lineage_miner.phrases import counted
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among

MOST_ASSETS, MOST_COLUMN_EDGES = 10_000, 500_000
_NARROW_IT = "Name an asset, and give --depth N for only what lies within N edges of it."


class Extent(NamedTuple):
    assets: list[str]
    cut: str | None
    """In words, what is left out."""


def all_assets(store: StoreReader, moment: datetime | None) -> set[str]:
    """Those that were known by then."""
    logged = store.table("assets").to_pylist()
    first_seen = [(row["asset"], row["first_seen"]) for row in logged]
    first_seen += ((row["asset"], row["scanned_at"]) for row in sketched(store))
    described = {row["asset"] for row in Designs(store, moment).descriptions() if row["type"]}
    return described | {asset for asset, at in first_seen if not (at and moment and at > moment)}


def check_size(assets: set[str]) -> None:
    if len(assets) > MOST_ASSETS:
        raise ConfigError(f"The store has {len(assets):,} assets, and a page holds {MOST_ASSETS:,}. {_NARROW_IT}")


def extent(store: StoreReader, known: set[str], links: list[Link], focus: str | None, depth: int | None) -> Extent:
    """All of the store if it fits and no depth is given; else what the focus ever came from or went to."""
    assets = known | {end for link in links for end in link[:2]} | ({focus} if focus else set())
    if not assets:
        raise ConfigError("The store has no assets to show for that time.")
    if focus is None or (depth is None and len(assets) <= MOST_ASSETS):
        check_size(assets)
        found = Extent(sorted(assets), None)
    else:
        near = list(dict.fromkeys(_nearest_first(links, focus, depth)))
        within = f" within {counted(depth, 'edge')}" if depth else ""
        part = f"the nearest {MOST_ASSETS:,} of the {len(near):,}" if len(near) > MOST_ASSETS else "those"
        cut = (
            f"This file holds {len(near[:MOST_ASSETS]):,} of the store's {len(assets):,} assets: {part} upstream or "
            f"downstream of {focus}{within}. Search and column paths end where it does."
        )
        found = Extent(sorted(near[:MOST_ASSETS]), cut if len(near[:MOST_ASSETS]) < len(assets) else None)
    edges = len(store.select("column_edges", ["masked"], [Among("target", found.assets)]))
    if edges > MOST_COLUMN_EDGES:
        raise ConfigError(f"That takes {edges:,} column edges, and a page holds {MOST_COLUMN_EDGES:,}. {_NARROW_IT}")
    return found


def _nearest_first(links: list[Link], focus: str, depth: int | None) -> Iterator[str]:
    beyond: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for link in links:
        beyond[link.source, False].add(link.target)
        beyond[link.target, True].update([] if link.old_name else [link.source])
    front, seen = {(focus, False), (focus, True)}, set()
    for _ in count() if depth is None else range(depth + 1):
        if not front:
            return
        yield from sorted(asset for asset, _ in front)
        seen |= front
        front = {(far, is_up) for asset, is_up in front for far in beyond[asset, is_up]} - seen
