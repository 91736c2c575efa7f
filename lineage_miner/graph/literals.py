"""The literals and casts of the statements that write an asset, run after run; see docs/guides/history.md."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import count

from lineage_miner.core.secret_key import KEY_VARIABLE
from lineage_miner.core.wording import listed
from lineage_miner.graph.changes import Change
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.graph.edges import among
from lineage_miner.graph.literal_reach import changes_at
from lineage_miner.graph.literal_series import Series, Use
from lineage_miner.graph.times import minute
from lineage_miner.graph.written import Written, written_runs
from lineage_miner.parse.digests import NOT_KNOWN, TYPE, VALUE, Digested, difference, matching_places
from lineage_miner.parse.sql.text.places import Site
from lineage_miner.store.reader import StoreReader

_MOST_NAMED, _MOST_FORERUNNERS = 3, 10


class Literals:
    """What is known of one asset's literals."""

    def __init__(self, store: StoreReader, asset: str, runs: list[Written], *, is_view: bool) -> None:
        self._store, self.asset, self.runs, self._is_view = store, asset, runs, is_view
        self._places: list[tuple[Written, int, int]] = []
        """For each use, its run, and the numbers of its statement and its site."""

    def changes(self) -> Iterator[tuple[datetime, Change]]:
        """The edits of literals and casts, each at the first run that had it."""
        found: dict[tuple[datetime, Change], None] = {}
        for series in self._series.values():
            for before, after in series.edits():
                run, which, place = self._places[after.number]
                if self._counts(series, before, after):
                    edit = difference(
                        before.entry, after.entry, run.statements[which].sites[place].expression, (0, place)
                    )
                    changes = changes_at(edit, run.statements, which, self.asset, KnownAssets(self._store, run.at))
                    found |= dict.fromkeys((run.at, change._replace(job=run.job)) for change in changes)
        return iter(found)

    def _counts(self, series: Series, before: Use, after: Use) -> bool:
        """Whether an edit is news. An UPDATE or a DELETE that is typed by hand, or picks a row by its id, is no job."""
        run, which, _ = self._places[after.number]
        if run.job is None:  # an export shows late what a log may have shown already
            return not any(other.job and before.at < other.at <= after.at for other in self.runs)
        if run.sources or self._is_view:
            return True
        entries = enumerate(run.statements[which].entries)
        others = (self.series_of(run, which, place) for place, entry in entries if entry[:1] == VALUE)
        return (before, after) in series.edits(least_runs=2) and not any(other and other.moves for other in others)

    def last_of_each_kind(self, job: str) -> list[Written]:
        """The last run of each of a job's statements, the latest last."""
        last = {_kind(run, run.statements[-1]): n for n, run in enumerate(self.runs) if run.job == job}
        return [self.runs[number] for number in sorted(last.values())]

    def series_of(self, run: Written, which: int, place: int) -> Series | None:
        statement = run.statements[which]
        return self._series.get(_name(self._literals[_kind(run, statement)][place], statement, place))

    @cached_property
    def _literals(self) -> dict[tuple[object, ...], list[int]]:
        """For each kind of statement, a number for each site. An edited statement inherits those of its forerunner."""
        spans: dict[tuple[object, ...], tuple[int, int, list[Site]]] = {}
        for number, run in enumerate(self.runs):
            for statement in run.statements:
                first = spans.get(kind := _kind(run, statement), (number,))[0]
                spans[kind] = first, number, statement.sites
        numbers, literals, succeeded = count(), dict[tuple[object, ...], list[int]](), set()
        for kind, (first, _, sites) in spans.items():
            ended = [k for k in literals if k[0] == kind[0] and spans[k][1] < first and k not in succeeded]
            matches = {other: matching_places(spans[other][2], sites) for other in ended[-_MOST_FORERUNNERS:]}
            former = max(matches, key=lambda other: (len(matches[other]), other[1] == kind[1]), default=())
            inherited = {new: literals[former][old] for old, new in matches.get(former, ())}
            succeeded.update([former] if inherited else [])
            literals[kind] = [inherited.get(place, next(numbers)) for place in range(len(sites))]
        return literals

    @cached_property
    def _series(self) -> dict[tuple[int, str], Series]:
        uses: dict[tuple[int, str], list[Use]] = defaultdict(list)
        expressions = {}
        for run in self.runs:
            for which, statement in enumerate(run.statements):
                literals, sites = self._literals[_kind(run, statement)], statement.sites
                for place, entry in enumerate(statement.entries):
                    if entry and entry != NOT_KNOWN:
                        name = literals[place], "" if entry[0] == TYPE else statement.key_id
                        uses[name].append(Use(run.at, entry, run.clearings, len(self._places)))
                        expressions[name] = sites[place].expression
                        self._places.append((run, which, place))
        return {name: Series(own, expressions[name], is_view=self._is_view) for name, own in uses.items()}

    def unseen_until(self) -> datetime | None:
        """The last run whose literals cannot be held against those of the run before it."""
        last_key, until = None, None
        for number, run in enumerate(self.runs):
            for statement in run.statements:
                kinds = {entry[:1] for entry in statement.entries} - {"", TYPE}
                key = "" if NOT_KNOWN in kinds else statement.key_id
                if kinds and number and (not key or last_key not in (None, key)):
                    until = run.at
                last_key = key if kinds else last_key
        return until


def _kind(run: Written, statement: Digested) -> tuple[object, ...]:
    """What stays the same from one run of a statement to the next, though its temporary names and aliases may not."""
    return run.job, run.sources, *(site.plain for site in statement.sites)


def _name(literal: int, statement: Digested, place: int) -> tuple[int, str]:
    return literal, "" if statement.entries[place][:1] == TYPE else statement.key_id


def what_is_unseen(of_assets: Iterable[Literals], since: datetime | None = None) -> str | None:
    """What an answer must say where literals were mined with no key, or with two."""
    unseen = {each.asset: at for each in of_assets if (at := each.unseen_until()) and at >= (since or at)}
    if not unseen:
        return None
    return (
        f"A change to only a literal of {listed(sorted(unseen), _MOST_NAMED)} may not be seen up to "
        f"{minute(max(unseen.values()))}: those runs were mined with no lasting key, with another key, or by an "
        f"earlier release. Give every run of `mine` the same {KEY_VARIABLE}."
    )


def literals_of(store: StoreReader, assets: Collection[str], moment: datetime | None) -> dict[str, Literals]:
    types = among(store.table("assets"), "asset", assets).select(["asset", "type"]).to_pylist()
    views = {row["asset"] for row in types if row["type"] == "view"}
    runs = written_runs(store, assets, views, moment)
    return {asset: Literals(store, asset, runs[asset], is_view=asset in views) for asset in assets}
