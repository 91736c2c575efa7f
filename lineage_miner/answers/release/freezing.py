"""Makes a manifest, and says how far its build could be reproduced."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime

from msgspec.structs import replace

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.answers.release.builds import Builds
from lineage_miner.answers.release.manifest import FORMAT, Frozen, Grade, Limit, Manifest, Reproducibility, State
from lineage_miner.errors import ConfigError
from lineage_miner.graph.coverage import days_without_logs
from lineage_miner.model import DECLARED, SQL_CODE

MEANINGS: dict[Grade, str] = {
    "exact": "The code and the data that it read are both pinned.",
    "code": "The code is pinned, but not all the data that it read.",
    "traced": "What it was built from is known, but not all of the code is pinned.",
    "incomplete": "The logs do not show all that it was built from.",
}
"""The best first."""
_REASONS: dict[str, tuple[Grade, str]] = {
    "no_run": ("incomplete", "The logs show no run that built it."),
    "declared": ("incomplete", "Only code or a declaration names a source, so when that was read is not known."),
    "no_commit": ("traced", "Its run reported no commit. OpenLineage's sourceCodeLocation facet gives one."),
    "no_version": ("code", "Its rows came from outside, and no run reported its version, as OpenLineage can."),
    "appended": ("code", "Its run added to rows that were there, and earlier runs are not recorded."),
    "several_states": ("code", "It was read in more than one state, and only the latest is followed further."),
}


def freeze(inquiry: Inquiry, name: str) -> Manifest:
    store, node = inquiry.store, inquiry.graph.node(name)
    if node.column:
        raise ConfigError(f"A release is of a whole asset. Name {node.asset}.")
    if node.asset in inquiry.absent:
        raise ConfigError(f"{node.asset} is not there at that time. Give --as-of a time at which it was.")
    states = Builds(inquiry, node.asset, inquiry.moment).states()
    limits = [*_limits(states), *(Limit("gap", "incomplete", [], doubt) for doubt in _doubts(inquiry, states))]
    limits.sort(key=lambda limit: -[*MEANINGS].index(limit.grade))
    grade = limits[0].grade if limits else "exact"
    frozen = Frozen(inquiry.moment or store.known_at, logs_until(inquiry), inquiry.graph.version)
    manifest = Manifest(FORMAT, {}, node.asset, Reproducibility(grade, MEANINGS[grade], limits), states, frozen)
    return replace(manifest, id=manifest.content_id())


def logs_until(inquiry: Inquiry) -> datetime | None:
    end: datetime | None = inquiry.store.published["logs_until"]
    return end and min(end, inquiry.moment or end)


def doubts_between(inquiry: Inquiry, assets: set[str], first: date, last: date) -> list[str]:
    """Why a write to these assets on one of those days may have been missed."""
    gaps = [
        gap | {"statements": sum(count for day, count in gap["days"].items() if first <= day <= last)}
        for gap in inquiry.doubts.in_full(assets, columns=False, reads=False)
    ]
    doubts = inquiry.doubts.serious([gap for gap in gaps if gap["statements"] or not gap["days"]])
    missing = sorted(day for day in days_without_logs(inquiry.store) if first <= day <= last)
    others = f" and {len(missing) - 1} more days" if len(missing) > 1 else ""
    doubts += [f"there are no logs for {missing[0]}{others}"] if missing else []
    return [f"{doubt[0].upper()}{doubt[1:]}." for doubt in doubts]


def _doubts(inquiry: Inquiry, states: list[State]) -> list[str]:
    starts = [state.filled_since.date() if state.filled_since else date.min for state in states if state.run]
    assets, end = {state.asset for state in states}, logs_until(inquiry)
    return doubts_between(inquiry, assets, min(starts, default=date.min), end.date() if end else date.max)


def _limits(states: list[State]) -> list[Limit]:
    assets = defaultdict(set)
    for reason, asset in _shortcomings(states):
        assets[reason].add(asset)
    return [Limit(name, grade, sorted(assets[name]), why) for name, (grade, why) in _REASONS.items() if name in assets]


def _shortcomings(states: list[State]) -> Iterator[tuple[str, str]]:
    """Of all that would have to be built again. A source whose version is known can be read instead."""
    followed = {state.asset: state for state in states if state.sources is not None}
    earlier = {state.asset for state in states if state.sources is None}
    needed = [states[0].asset]
    for asset in needed:
        state = followed[asset]
        if state.run is None and asset == needed[0]:
            yield "no_run", asset
        if state.run and state.run.commit is None and (state.sources or asset == needed[0]):
            yield "no_commit", asset
        if not state.sources:  # its rows came from outside the logs
            yield "no_version", asset
        elif state.run and state.filled_since != state.run.at:
            yield "appended", asset
        for source in state.sources or ():
            if source.method in (DECLARED, SQL_CODE) and source.read_at is None:
                yield "declared", asset
            if source.version is None and source.asset in earlier:
                yield "several_states", source.asset
            if source.version is None and source.asset not in needed:
                needed.append(source.asset)
