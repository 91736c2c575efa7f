"""The consumers at the ends of a walk."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import pyarrow.compute as pc

from lineage_miner.attribution.precedence import reads_what_is_there
from lineage_miner.core.model import STAR
from lineage_miner.graph.fields import Fields, paths_in
from lineage_miner.graph.names import Node
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Row
from lineage_miner.store.selections import Among, Between, Condition

if TYPE_CHECKING:
    from lineage_miner.declared.recognition import Reader

WHO = ["consumer", "identified_by", "tool", "labels", "account", "role", "client"]


class Reading(NamedTuple):
    node: Node
    consumer: str
    tool: str | None
    owner: str | None
    first_seen: datetime
    last_seen: datetime
    paths: dict[str, datetime]
    """Each part of the column that it needed, with the last time. There are none if it only passed through a `*`."""

    def of(self, fields: Fields) -> Reading | None:
        """This reading, as far as it needed what a walk has reached of its column."""
        times = [time for path, time in self.paths.items() if fields.touches(self.node, path)]
        return self._replace(last_seen=max(times)) if times else None


def readers(
    snapshot: Snapshot, nodes: Collection[Node], jobs: Collection[str | None], *, set_aside: bool = True
) -> list[Reading]:
    """Who names one of these, or did under an old name, apart from `jobs`. A read through a view counts at the view.

    Without `set_aside`, the reads that `is_set_aside` are left out.
    """
    nodes = dict.fromkeys(nodes)
    renamed = {old: node for node in nodes for old in snapshot.tracer.formerly(node) if old not in nodes}
    found = _readers(snapshot, [*nodes, *renamed], jobs, set_aside)
    return [read._replace(node=renamed[read.node]) if read.node in renamed else read for read in found]


def is_set_aside(snapshot: Snapshot, read: Row) -> bool:
    """Whether a row of `reads` shows no need of its asset, as a backup's does, or the declarations set it aside."""
    if reads_what_is_there(read["tool"], read["client"]):
        return True
    return bool(snapshot.recogniser and snapshot.recogniser.set_aside_by(_reader(map(read.get, WHO))))


def _readers(
    snapshot: Snapshot, nodes: Collection[Node], jobs: Collection[str | None], set_aside: bool
) -> list[Reading]:
    wholes = {node.asset: node for node in nodes if node.column == STAR} | {n.asset: n for n in nodes if not n.column}
    columns: dict[str, list[Node]] = {}
    for node in (node for node in nodes if node.column not in (None, STAR)):
        columns.setdefault(node.asset, []).append(node)
    names = {STAR, *(node.column for each in columns.values() for node in each)}
    found = [(wholes[row["asset"]], row) for row in _reads(snapshot, wholes, [None])]
    found += (
        (node, row)
        for row in _reads(snapshot, columns, names)
        for node in columns[row["asset"]]
        if row["column"] in (node.column, STAR)
    )
    found = [(node, row) for node, row in found if row["consumer"] not in jobs]
    found = [(node, row) for node, row in found if set_aside or not is_set_aside(snapshot, row)]
    stopped = _stopped(snapshot, {row["consumer"] for _, row in found})
    owner = cache(lambda *who: _owner(snapshot, who))
    latest: dict[tuple[Node, str], Reading] = {}
    for node, row in sorted(found, key=lambda each: each[1]["last_seen"]):
        if (end := stopped.get((node.asset, row["consumer"]))) is None or end < row["last_seen"]:
            key, times = (node, row["consumer"]), (row["first_seen"], row["last_seen"])
            last_seen: datetime = row["last_seen"]
            paths = dict.fromkeys(paths_in(row, node.column), last_seen)
            if earlier := latest.get(key):
                times, paths = (min(earlier.first_seen, times[0]), times[1]), earlier.paths | paths
            latest[key] = Reading(*key, row["tool"], owner(*map(row.get, WHO)), *times, paths)
    return list(latest.values())


def _reads(snapshot: Snapshot, assets: Collection[str], columns: Collection[str | None]) -> Iterator[Row]:
    if assets:
        moment = snapshot.moment
        where: list[Condition] = [Among("asset", assets), Among("column", columns)]
        where += [Between("day", None, moment.date()), Between("first_seen", None, moment)] if moment else []
        who = WHO if snapshot.declarations else ["consumer", "tool", "client"]
        reads = snapshot.store.totals(
            "reads", ["asset", "column", "fields", "via", *who], {"first_seen": "min", "last_seen": "max"}, where
        )
        for row in reads.filter(pc.equal(pc.list_value_length(reads["via"]), 0)).to_pylist():
            yield row | {"last_seen": min(row["last_seen"], moment)} if moment else row


def _stopped(snapshot: Snapshot, consumers: set[str]) -> dict[tuple[str, str], datetime]:
    """When each job that no longer builds anything from an asset stopped."""
    where: list[Condition] = [Among("job", consumers), Between("valid_from", None, snapshot.moment)]
    ends: dict[tuple[str, str], list[datetime | None]] = {}
    for edge in snapshot.store.select("edges", ["source", "job", "valid_to"], where).to_pylist():
        has_ended = edge["valid_to"] and edge["valid_to"] <= (snapshot.moment or edge["valid_to"])
        ends.setdefault((edge["source"], edge["job"]), []).append(edge["valid_to"] if has_ended else None)
    return {key: max(filter(None, times)) for key, times in ends.items() if all(times)}


def _owner(snapshot: Snapshot, who: tuple[str | None, ...]) -> str | None:
    if snapshot.recogniser is None:
        return None
    return next((consumer.owner for consumer in snapshot.recogniser.consumers(_reader(who)) if consumer.owner), None)


def _reader(who: Iterable[str | None]) -> Reader:
    from lineage_miner.declared.recognition import Reader  # which is slow to import

    return Reader._make([*who, None])
