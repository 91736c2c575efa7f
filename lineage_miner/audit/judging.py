"""Each read is set aside by a named rule, covered by a declaration, or not."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache

from lineage_miner.audit.assets import Assets
from lineage_miner.audit.declarations import Consumer, DeclaredRead
from lineage_miner.audit.reads import Read, Reader
from lineage_miner.audit.recognition import Recogniser
from lineage_miner.audit.writers import Writers
from lineage_miner.identity import housekeeping
from lineage_miner.naming.patterns import matches

Pair = tuple[str, str]
"""A consumer and an asset."""


@dataclass
class Judgement:
    judged: list[Read] = field(default_factory=list)
    undeclared: list[Read] = field(default_factory=list)
    beyond_columns: list[Read] = field(default_factory=list)
    """Each has only the columns that were not declared."""
    set_aside: dict[str, set[Pair]] = field(default_factory=lambda: defaultdict(set))
    uses: dict[DeclaredRead, list[Read]] = field(default_factory=lambda: defaultdict(list))


class Judge:
    def __init__(self, today: date, assets: Assets, recogniser: Recogniser, writers: Writers) -> None:
        self._today = today
        self._assets = assets
        self._recogniser = recogniser
        self._writers = writers
        self._declared = cache(self._by_asset)
        self._rule_for = cache(self._rule_for_reader)

    def judge(self, reads: list[Read]) -> Judgement:
        judgement = Judgement()
        for read in reads:
            covering = self._covering(read)
            for _, declared in covering:
                judgement.uses[declared].append(read)
            if rule := self._rule_for(read.reader) or self._rule_for_read(read):
                judgement.set_aside[rule].add((read.reader.consumer, read.asset))
                continue
            judgement.judged.append(read)
            if not covering:
                judgement.undeclared.append(read)
            elif all(asset == read.asset and declared.columns for asset, declared in covering):
                allowed = [column for _, declared in covering for column in declared.columns]
                if beyond := {name: uses for name, uses in read.columns.items() if not matches(allowed, name)}:
                    judgement.beyond_columns.append(replace(read, columns=beyond))
        return judgement

    def _by_asset(self, consumer: Consumer) -> dict[str, list[DeclaredRead]]:
        by_asset = defaultdict(list)
        if (consumer.since or date.min) <= self._today:
            for declared in consumer.reads:
                for asset in self._assets.names.find(declared.asset):
                    by_asset[asset].append(declared)
        return by_asset

    def _covering(self, read: Read) -> list[tuple[str, DeclaredRead]]:
        """The declarations of the asset itself, or of a view on the way to it."""
        return [
            (asset, declared)
            for consumer in self._recogniser.consumers(read.reader)
            for asset in (*read.via, read.asset)
            for declared in self._declared(consumer).get(asset, ())
            if read.last_seen.date() <= consumer.last_day_of(declared)
        ]

    def _rule_for_reader(self, reader: Reader) -> str | None:
        return housekeeping(reader.consumer, reader.tool) or self._recogniser.set_aside_by(reader)

    def _rule_for_read(self, read: Read) -> str | None:
        if not self._assets.is_in_scope(read.asset):
            return "out_of_scope"
        # Those who read the view are judged instead. A dbt view is a model, and must declare its parents.
        if read.reader.tool != "dbt" and self._writers.only_writes(read, self._assets.views):
            return "view_definition"
        return "own_writer" if self._writers.writes(read.reader, read.asset) else None


def deepest(reads: list[Read]) -> list[Read]:
    """One read through three views is one finding: a view is left out where what lies beneath it is reported."""
    passed = {(read.reader, read.via[:length]) for read in reads for length in range(1, len(read.via) + 1)}
    return [read for read in reads if (read.reader, (*read.via, read.asset)) not in passed]
