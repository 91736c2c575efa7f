"""What could hide a dependency of some assets, and so keeps them from being called safe, unused or unchanged."""

from __future__ import annotations

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import date, datetime
from functools import cache, cached_property
from itertools import chain, filterfalse
from typing import Literal, NamedTuple, get_args

from lineage_miner.assets.matching import AssetNames, escaped, matches
from lineage_miner.assets.names import is_location
from lineage_miner.config import Assumed, Assumption
from lineage_miner.core.model import STAR
from lineage_miner.core.wording import clean, listed
from lineage_miner.graph.blind_spots import FORMAT_WITH_DEFINITIONS, BlindSpot, BlindSpots, cause_of, names_of
from lineage_miner.graph.commits import last_unknown_runs, spots_of
from lineage_miner.graph.databases import PATHS, Database
from lineage_miner.graph.declared_edges import DeclaredEdges
from lineage_miner.graph.names import Node, logged_names
from lineage_miner.graph.relevant_gaps import RelevantGaps, as_shown
from lineage_miner.graph.sequences import owners_of_sequences_in_use
from lineage_miner.graph.walk import Row
from lineage_miner.store.reader import StoreReader

Claim = Literal["dependents", "readers", "copies", "writers", "sources"]
"""What some assets are claimed to have no others of.

Dependents are readers, writers, and whatever blocks a drop. Copies are wherever their values go, by whatever name.
"""
_OF_READS = ("dependents", "readers", "copies")
_EARLIEST, _LATEST = -math.inf, math.inf
_LAST_PART = re.compile(r'(?<=\.)[^."]+(?:\.\*)?$|(?<=_)[\da-f]{8}$')
_MOST_NAMED, _MOST_PATTERNS = 3, 5
_LONGEST_NAME = 200
_MINE_THE_WRITER = "Mine the logs of what wrote it"
_SEE_GAPS = "`lineage-miner gaps` has the remedy"
_SET_SPARK = "Set spark.sql.ui.explainMode=extended with spark.sql.debug.maxToStringFields=10000, and mine the next run"


class _Kind(NamedTuple):
    """A kind of doubt in words. `{}` stands for the names that it is about, and `{detail}` for the rest."""

    assumed: Assumed | None
    reason: str
    problem: str
    remedy: str = "Run `lineage-miner collect URL`, or mine a dump of the DDL"
    against: tuple[Claim, ...] = get_args(Claim)
    """For a kind of blind spot, the claims that it could undo."""
    is_of_columns: bool = False


_KINDS = {
    "store": _Kind(
        None, "an earlier release derived the store",
        "An earlier release derived this store, and did not record what it could not see into",
        "Run `lineage-miner mine` or `lineage-miner rebuild` once",
    ),
    "gap": _Kind("uses_no_other_table", "a gap names it", "A gap names {}", _SEE_GAPS),
    "no_logs": _Kind(
        "is_fully_logged", "its database has no logs", "No log of the time reads or writes anything in {detail}",
        "Mine its query logs",
    ),
    "logs": _Kind(
        "is_fully_logged", "the logs leave statements out", "The logs of {detail}",
        "Have the server log every statement, as docs/guides/inconclusive.md shows",
    ),
    "outage": _Kind(
        "is_fully_logged", "some logs seem to be lost", "The logs of {detail}, though they usually have something then",
        "Mine the logs of that time",
    ),
    "export": _Kind(
        "has_no_other_dependents", "the catalog export is partial", "The catalog export of {detail}",
        "Collect again once that is mended",
    ),
    "relation": _Kind(
        "plain_table", "a relation in use could be a view",
        "The logs read what could be a view, or a parent of other tables: {}",
    ),
    "view": _Kind("uses_no_other_table", "a view in use has no known query", "A view in use has no known query: {}"),
    "triggers": _Kind(
        "plain_table", "a written table could have triggers", "The logs write what could have triggers: {}"
    ),
    "routine": _Kind(
        "uses_no_other_table", "a routine in use has no known body", "A routine in use has no known body: {}"
    ),
    "statement": _Kind(
        "uses_no_other_table", "a statement hides its tables", "A statement hides which tables it uses: {}", _SEE_GAPS
    ),
    "commit": _Kind(
        "uses_no_other_table", "a run of unknown origin could read it",
        "No log explains a commit, whose writer could read any table of the lake: {}", _MINE_THE_WRITER,
    ),
    "writer": _Kind(
        "has_no_other_dependents", "a run of unknown origin writes it", "No log explains a commit to {}",
        _MINE_THE_WRITER,
    ),
    "overwrite": _Kind(
        "plain_table", "an overwrite may have spared partitions",
        "INSERT OVERWRITE may have replaced only some partitions, so that earlier sources still feed {}",
        "Run `lineage-miner collect URL`, if it has no partitions",
        ("readers", "copies", "writers", "sources"),  # it hides rows that were copied, and no reader
    ),
    "hidden_view": _Kind(
        "names_nothing_else", "Spark's logging settings hide views",
        "Spark's plans name no view under its default settings, so a job may have read through one: {}", _SET_SPARK,
        ("dependents", "readers"),
    ),
    "through_view": _Kind(
        None, "Spark's edges skip views", "Spark's edges start at the tables beneath a view, and a job writes from {}",
        "Name those tables in the rule", (),
    ),
    "rdd": _Kind(
        "names_nothing_else", "an RDD may come from it",
        "Spark logs no plan for an RDD, so a job may have read through a view: {}",
        "Look for the view in the job's code", ("dependents", "readers"),
    ),
    "optimised": _Kind(
        "names_nothing_else", "Spark's logging settings hide what is pruned",
        "Spark logged only optimised plans, without the columns and tables that a job names to no effect: {}",
        _SET_SPARK, ("dependents",),
    ),
    "cut_list": _Kind(
        "names_nothing_else", "Spark's logging settings cut lists",
        "Spark cut a list of the columns that a job names: {}", _SET_SPARK, ("dependents",), is_of_columns=True,
    ),
    "star": _Kind(
        "names_nothing_else", "a job may list it",
        "A plan does not tell whether its job lists a column that it goes on to leave, or takes it by a `*`: {}",
        "Look for the column in the job's code", ("dependents",), is_of_columns=True,
    ),
    "driver": _Kind(
        "uses_no_other_table", "a job's driver makes rows",
        "A job's own code makes rows, perhaps of what it has fetched, and writes them to {}",
        "Check by hand where it takes them from", ("copies", "sources"),
    ),
    "sequence": _Kind(
        "has_no_other_dependents", "its sequence is in use", "Queries draw from {detail}, which goes with {}",
        "Free it first, with `ALTER SEQUENCE ... OWNED BY NONE`",
    ),
    "keys": _Kind(
        "has_no_other_dependents", "it is older than the logs",
        "What is older than the logs may have keys or views on it that nobody used: {}",
    ),
}  # fmt: skip


class Doubt(NamedTuple):
    """Some blind spots of one kind that count against a claim."""

    kind: str
    names: Collection[str]
    """What an assumption must be about, to settle it."""
    assets: set[str]
    """Those that it leaves in doubt."""
    detail: str = ""
    examples: Collection[str] = ()
    assumption: Assumption | None = None

    @property
    def reason(self) -> str:
        return _KINDS[self.kind].reason

    def __str__(self) -> str:
        kind = _KINDS[self.kind]
        examples = listed([clean(name, _LONGEST_NAME) for name in sorted(self.examples or self.names)], _MOST_NAMED)
        entry = f'{{that: {kind.assumed}, of: {json.dumps(_patterns(self.names))}, reason: "..."}}'
        or_assume = f". Or, if you are sure, mine with `assume: [{entry}]` in the configuration"
        problem = kind.problem.format(examples, detail=clean(self.detail))
        return f"{problem}. {kind.remedy}{or_assume * bool(kind.assumed)}."


_Homes = dict[Database, set[str]]


class _Group(NamedTuple):
    """What some blind spots have in common."""

    kind: str
    database: Database
    assumption: Assumption | None

    def within(self, homes: _Homes) -> set[str]:
        """The assets that they could reach. Any engine's statement can name a path."""
        reached = [assets for home, assets in homes.items() if self.database.reaches(home)]
        paths = filter(is_location, homes.get(PATHS, ())) if self.kind == "statement" else ()
        return set(paths).union(*reached)


class Doubted(NamedTuple):
    doubts: list[Doubt]
    assumed: list[str]
    """The assumptions without which there would be more doubts, quoted."""
    gaps: list[Row]

    @property
    def sentences(self) -> list[str]:
        return list(map(str, self.doubts))


class Doubts(RelevantGaps):
    """The one place that decides whether the absence of a finding can be trusted."""

    def __init__(
        self, store: StoreReader, moment: datetime | None, declared: DeclaredEdges, absent: Collection[str]
    ) -> None:
        super().__init__(store, moment, declared)
        self._absent, self._window, self._assumed = absent, cache(self._between), cache(self._assumed_that)

    def of(
        self,
        assets: Iterable[str],
        claim: Claim,
        *,
        columns: bool | Collection[Node] = False,
        coming_from: Iterable[str] | None = None,
        first: date | None = None,
        last: date | None = None,
    ) -> Doubted:
        """What counts against a claim about some assets, by the logs from `first` to `last`.

        `columns` is for a claim about all their columns, or some. `coming_from` narrows a claim about sources to these.
        """
        homes, starts = self._by_database(assets), None if coming_from is None else self._by_database(coming_from)
        if not homes:
            return Doubted([], [], [])
        window, groups = self._window(first, last or (self._moment.date() if self._moment else None))
        everything = set[str]().union(*homes.values(), *(starts or {}).values())
        gaps = list(filter(window.holds, self.in_full(everything, columns=bool(columns), reads=claim in _OF_READS)))
        is_of_reads = claim in ("readers", "copies") and not columns
        found = list(self._naming([gap for gap in gaps if gap["hides_reads"] or not is_of_reads]))
        if self._store.published["store_format"] < FORMAT_WITH_DEFINITIONS:
            found.append(Doubt("store", (), everything))
        else:
            for group, spots in groups.items():
                if claim in (kind := _KINDS[group.kind]).against and (columns or not kind.is_of_columns):
                    found += _reached(window, group, _using(spots, columns), claim, homes, starts)
            found += (each for home in homes.items() for each in self._unseen(window, *home, claim))
        if claim in ("dependents", "writers"):
            written = {run["target"] for run in last_unknown_runs(self._store, self._moment, window.first, window.last)}
            found += self._each("writer", written.intersection(chain(*homes.values())))
        return _doubted(found, gaps)

    def of_views(self, targets: set[str], sources: set[str], gates: set[str]) -> Doubted:
        """What counts against a claim that some views feed none of the targets, or that flows go through some."""
        sought, found = {"hidden_view": sources | gates, "rdd": sources | gates, "through_view": sources}, []
        for group, spots in self._window(None, self._moment.date() if self._moment else None)[1].items():
            for spot in spots if group.kind in sought else ():
                if sought[group.kind].intersection(spot.reads or ()) and (
                    fed := targets.intersection(spot.feeds or ())
                ):
                    found.append(Doubt(group.kind, [spot.name], fed, "", [spot.example or spot.name], group.assumption))
        return _doubted(found, [])

    def _by_database(self, assets: Iterable[str]) -> _Homes:
        homes = defaultdict(set)
        for asset in assets:
            homes[self.databases.of(asset)].add(asset)
        return homes

    def _between(self, first: date | None, last: date | None) -> tuple[BlindSpots, dict[_Group, list[BlindSpot]]]:
        window, groups = BlindSpots(self._store, self.databases, self._moment, first, last), defaultdict(list)
        hiding = [gap for gap in self._gaps if gap["hides_names"] and not gap["hides_only_columns"]]
        spots = (*window.relations(self._absent), *window.routines(), *window.statements(hiding), *window.overwrites())
        commits = spots_of(last_unknown_runs(self._store, self._moment, first, last))
        for spot in (*spots, *commits, *window.of_plans(self.plans, self._gaps, self._absent)):
            groups[_Group(spot.kind, spot.database, self._assumption(spot.kind, spot.name))].append(spot)
        return window, groups

    def _naming(self, gaps: list[Row]) -> Iterator[Doubt]:
        for gap in (gap for gap in gaps if gap["names"] and not gap["hides_only_links"]):
            examples = [f"{asset} ({cause_of(gap)})" for asset in gap["names"]]
            for name in names_of(gap):
                yield Doubt("gap", [name], {*gap["names"]}, "", examples, self._assumption("gap", name))

    def _unseen(self, window: BlindSpots, database: Database, assets: set[str], claim: Claim) -> Iterator[Doubt]:
        """The doubts about what the logs and the exports of a database leave out."""
        known, dialect, databases = logged_names(self._store), database.dialect, self.databases
        # What only code or a declaration names may be a model or a report, unless it is in a database.
        is_table = bool(database.name and database.dialect.has_catalogs) or not self._store.published["logs_from"]
        tables = {asset for asset in assets if (is_table or asset in known) and not is_location(asset)}
        if paths := assets.intersection(self._store.table("lake_tables")["asset"].to_pylist()) - tables:
            yield from self._each(
                "no_logs", set() if databases.is_logged(database, window.first) else paths, "the lake"
            )
        if not (tables := set(filterfalse(databases.is_built_in, tables))):
            return
        exports, left_out = databases.exports_of(database), databases.left_out(database, window.first, window.last)
        if not databases.is_logged(database, window.first):
            yield from self._each("no_logs", tables, str(database))
        if left_out and (left_out != "reads" or claim in _OF_READS):
            yield from self._each("logs", tables, f"{database} leave out {left_out}")
        if lost := [str(each) for each in databases.outages(database, window.first, window.last)]:
            yield from self._each("outage", tables, f"{database} have nothing for {listed(lost, _MOST_NAMED)}")
        if exports and (missing := exports[-1]["missing"]):
            yield from self._each("export", tables, f"{database} misses {listed(missing, _MOST_NAMED).rstrip('.')}")
        for table in tables & self._owners_of_sequences.keys() if claim == "dependents" else ():
            yield from self._each("sequence", {table}, f"the sequence {self._owners_of_sequences[table]}")
        refuses_drops = dialect.enforces_foreign_keys or dialect.views_bind_early
        if claim == "dependents" and refuses_drops and not databases.is_listed(database):
            yield from self._each("keys", tables.difference(window.logged_whole, self._absent))

    @cached_property
    def _owners_of_sequences(self) -> dict[str, str]:
        return owners_of_sequences_in_use(self._store, self._moment)

    def _each(self, kind: str, tables: set[str], detail: str = "") -> Iterator[Doubt]:
        by_assumption = defaultdict(set)
        for table in tables:
            by_assumption[self._assumption(kind, table)].add(table)
        return (Doubt(kind, some, some, detail, (), assumption) for assumption, some in by_assumption.items())

    def _assumption(self, kind: str, name: str) -> Assumption | None:
        return self._assumed(_KINDS[kind].assumed).get(name)

    def _assumed_that(self, that: Assumed | None) -> dict[str, Assumption]:
        """Each name of which something is assumed, with the first entry that says so."""
        if not (entries := [each for each in self._store.assumptions if each.that == that]):
            return {}
        if that == "names_nothing_else":
            consumers = {plan.consumer for plan in self.plans}
            return {name: entry for entry in entries[::-1] for name in consumers if matches(entry.of, name)}
        indexes = [AssetNames([*logged_names(self._store), *self._declared.assets()], self._store.systems)]
        if that == "uses_no_other_table":
            routines = self._store.totals("unknown_calls", ["routine"], {})["routine"].to_pylist()
            indexes += [AssetNames(routines, self._store.systems), AssetNames(chain(*map(names_of, self._gaps)))]
        patterns = [(pattern, entry) for entry in entries[::-1] for pattern in entry.of]
        return {name: entry for pattern, entry in patterns for index in indexes for name in index.find(pattern)}


def together(answers: Collection[Doubted]) -> Doubted:
    """What counts against several claims, with each kind of doubt, each assumption and each gap once."""
    gaps: dict[str, Row] = {}
    for gap in (gap for each in answers for gap in each.gaps):
        known = gaps.setdefault(repr(gap | {"names": []}), dict(gap))
        known["names"] = sorted({*known["names"], *gap["names"]})
    assumed = sorted({quote for each in answers for quote in each.assumed})
    named_first = sorted(gaps.values(), key=lambda gap: not gap["names"])
    return Doubted(_merged(doubt for each in answers for doubt in each.doubts), assumed, named_first)


def _doubted(found: list[Doubt], gaps: list[Row]) -> Doubted:
    assumed = sorted({clean(str(each.assumption)) for each in found if each.assumption})
    return Doubted(_merged(each for each in found if not each.assumption), assumed, list(map(as_shown, gaps)))


def _using(spots: list[BlindSpot], columns: bool | Collection[Node]) -> list[BlindSpot]:
    """The blind spots less those that are known to use only other columns."""
    if isinstance(columns, bool) or not columns:
        return spots
    wholes = {node.asset for node in columns if node.column in (None, STAR)}
    return [
        spot for spot in spots if spot.columns is None or any(n in columns or n.asset in wholes for n in spot.columns)
    ]


def _merged(doubts: Iterable[Doubt]) -> list[Doubt]:
    """One doubt for each kind and detail."""
    alike = defaultdict(list)
    for doubt in doubts:
        alike[[*_KINDS].index(doubt.kind), doubt.detail].append(doubt)
    return [
        some[0]._replace(
            names={name for each in some for name in each.names},
            assets={asset for each in some for asset in each.assets},
            examples={example for each in some for example in each.examples},
        )
        for _, some in sorted(alike.items())
    ]


def _reached(
    window: BlindSpots, group: _Group, spots: list[BlindSpot], claim: Claim, homes: _Homes, starts: _Homes | None
) -> Iterator[Doubt]:
    """Those of some blind spots that count against a claim, with the assets that each could reach."""
    if claim in _OF_READS:
        pairs = list(_reading(window, spots, group.within(homes)))
    else:
        if starts is not None:
            spots = [spot for some, read in _reading(window, spots, group.within(starts)) if read for spot in some]
        pairs = [([spot for spot in spots if spot.feeds is None], group.within(homes))]
        if claim == "sources":
            pairs += (([spot], own.intersection(spot.feeds)) for spot in spots if spot.feeds for own in homes.values())
    for some, assets in pairs:
        if some and assets:
            examples = [spot.example or spot.name for spot in some]
            yield Doubt(group.kind, [spot.name for spot in some], assets, "", examples, group.assumption)


def _reading(window: BlindSpots, spots: list[BlindSpot], near: set[str]) -> Iterator[tuple[list[BlindSpot], set[str]]]:
    """Some blind spots, with those of the assets in their reach that they could read."""
    yield from (([spot], near.intersection(spot.reads)) for spot in spots if spot.reads)
    spots = [spot for spot in spots if spot.reads is None and not near.issubset(spot.spares)]
    if near and any(spot.first_used for spot in spots):
        made = {asset: window.created.get(asset, _EARLIEST) for asset in near}
        oldest = min(made.values())
        spots = [spot for spot in spots if oldest <= (spot.first_used or _LATEST)]
        youngest = max((spot.first_used or _LATEST for spot in spots), default=_EARLIEST)
        near = {asset for asset in near if made[asset] <= youngest}
    spared = (asset for spot in spots[:1] for asset in spot.spares if all(asset in each.spares for each in spots))
    yield spots, near.difference(spared)


def _patterns(names: Collection[str]) -> list[str]:
    """A few patterns that cover some names: the names themselves, or else their schemas, databases or reasons.

    >>> _patterns(["p.s.a", "p.s.b", "p.s.c", "p.t.d", "redacted_0a1b2c3d", "f"])
    ['f', 'p.s.*', 'p.t.*', 'redacted_*']
    """
    patterns = {escaped(name) for name in names}
    for _ in ("schemas", "databases"):
        if len(patterns) > _MOST_PATTERNS:
            patterns = {_LAST_PART.sub("*", pattern) for pattern in patterns}
    return sorted(patterns)
