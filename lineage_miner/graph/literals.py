"""The literals and casts of the statements that write an asset, run after run; see docs/guides/history.md."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from functools import cache, cached_property
from itertools import count
from typing import Any, NamedTuple

import pyarrow.compute as pc

from lineage_miner.assets.names import AssetName
from lineage_miner.core.dialects import DIALECTS, Dialect
from lineage_miner.core.secret_key import KEY_VARIABLE
from lineage_miner.core.wording import listed
from lineage_miner.graph.changes import Change
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.graph.edges import among, grouped
from lineage_miner.graph.literal_reach import changes_at
from lineage_miner.graph.literal_series import Series, Use
from lineage_miner.graph.runs import FILLING
from lineage_miner.graph.times import minute
from lineage_miner.graph.walk import Row
from lineage_miner.parse.digests import NOT_KNOWN, TYPE, VALUE, Digested, computes_rows, difference, matching_places
from lineage_miner.parse.ir import Create, Define, Name, Write, decode, names_in, nodes_in
from lineage_miner.parse.sql.engine_lineage import taken_apart
from lineage_miner.parse.sql.text.places import Site
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, during

_LONGEST_STAGING = timedelta(hours=6)
_MOST_RUNS_A_DAY = 500
"""A statement that reads no other table and runs more often is an application's. Its literals are data."""
_MOST_NAMED = 3
_RUN = ["target", "at", "job", "action", "statement_id", "shape_id", "sources"]


class Written(NamedTuple):
    """One run of an asset, with all the statements whose literals bear on it."""

    at: datetime
    job: str | None
    sources: tuple[str, ...]
    clearings: int
    statements: tuple[Digested, ...]
    """Those that define the routines and fill the temporary or scratch tables that it uses, and last its own."""


class _Shape(NamedTuple):
    text: str
    dialect: Dialect
    effects: str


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
                if run.sources or self._is_a_job(series, before, after):
                    edit = difference(
                        before.entry, after.entry, run.statements[which].sites[place].expression, (0, place)
                    )
                    changes = changes_at(edit, run.statements, which, self.asset, KnownAssets(self._store, run.at))
                    found |= dict.fromkeys((run.at, change._replace(job=run.job)) for change in changes)
        return iter(found)

    def _is_a_job(self, series: Series, before: Use, after: Use) -> bool:
        """Whether an UPDATE or a DELETE recurs. One that is typed by hand, or picks a row by its id, does not."""
        run, which, _ = self._places[after.number]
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
            matches = {other: matching_places(spans[other][2], sites) for other in ended[-_MOST_NAMED * 3 :]}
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
                        expressions[name] = sites[place].plain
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


def literals_of(
    store: StoreReader, assets: Collection[str], since: datetime | None, moment: datetime | None
) -> dict[str, Literals]:
    """The literals of some assets between two times. Each table is read once for all."""
    where = [Among("target", assets), Among("action", FILLING), *during(since, moment)]
    runs = _without_traffic(store.select("runs", [*_RUN, "day"], where)).sort_by(
        [("at", "ascending"), ("statement_id", "ascending")]
    )
    statements = _Statements(store, moment)
    statements.load(set(pc.unique(runs["shape_id"]).to_pylist()), since and since - _LONGEST_STAGING)
    by_asset = grouped(runs.select(_RUN).to_pylist(), "target")
    types = among(store.table("assets"), "asset", assets).select(["asset", "type"]).to_pylist()
    views = {row["asset"] for row in types if row["type"] in ("view", "materialized_view")}
    statements.load_helpers({(run["shape_id"], _ends(run)) for own in by_asset.values() for run in own})
    return {
        asset: Literals(store, asset, list(statements.written(by_asset[asset])), is_view=asset in views)
        for asset in assets
    }


def _without_traffic(runs: Any) -> Any:
    is_alone = pc.equal(pc.list_value_length(runs["sources"]), 0)
    counts = runs.filter(is_alone).group_by(["target", "shape_id", "day"]).aggregate([([], "count_all")])
    busy = counts.filter(pc.greater(counts["count_all"], _MOST_RUNS_A_DAY))["shape_id"]
    return runs.filter(pc.invert(pc.and_(is_alone, pc.is_in(runs["shape_id"], busy.combine_chunks()))))


def _ends(run: Row) -> frozenset[str]:
    return frozenset(map(_last_part, (run["target"], *run["sources"])))


@cache
def _last_part(asset: str) -> str:
    return AssetName.parse(asset).last.lower()


class _Statements:
    """The digests of some shapes' statements, and of those that prepare what they use."""

    def __init__(self, store: StoreReader, moment: datetime | None) -> None:
        self._store, self._moment = store, moment
        self._shapes: dict[int | None, _Shape] = {}
        self._rows: dict[int | None, list[Row]] = defaultdict(list)
        self._by_id: dict[str, Row] = {}
        self._makers: dict[Name, list[Row]] = defaultdict(list)
        """The statements that write or define each name, in time order."""
        self._helpers = cache(self._helper_names)

    def load(self, shape_ids: set[int | None], since: datetime | None) -> None:
        fields, wanted = ["shape_id", "text", "dialect", "effects"], shape_ids - {None, *self._shapes}
        for row in self._store.select("shapes", fields, [Among("shape_id", wanted)]).to_pylist() if wanted else ():
            if computes_rows(text := taken_apart(row["text"])[0], dialect := DIALECTS[row["dialect"]]):
                self._shapes[row["shape_id"]] = _Shape(text, dialect, row["effects"])
        if wanted := wanted & self._shapes.keys():
            rows = self._store.select("digests", where=[Among("shape_id", wanted), *during(since, self._moment)])
            for row in rows.drop_columns("day").sort_by([("at", "ascending"), ("order", "ascending")]).to_pylist():
                self._rows[row["shape_id"]].append(row)
                self._by_id[row["statement_id"]] = row

    def load_helpers(self, runs: set[tuple[int | None, frozenset[str]]]) -> None:
        """Load the statements that make the names which some shapes use, and which are no ends of their runs."""
        names, seen, mentions = set[Name](), set[tuple[int | None, frozenset[str]]](), None
        while runs := {run for run in runs if run[0] in self._shapes} - seen:
            seen |= runs
            needs = {(name, ends) for shape_id, ends in runs for name in self._helpers(shape_id, ends)}
            if not needs:
                break
            mentions = mentions or self._store.select("shapes", ["shape_id", "names"], [Among("role", range(1, 5))])
            flat = mentions["names"].combine_chunks()
            is_needed = pc.field("name").isin([name.parts[-1].lower() for name, _ in needs])
            pairs = {"name": pc.list_flatten(flat), "id": mentions["shape_id"].take(pc.list_parent_indices(flat))}
            self.load(ids := set(mentions.from_pydict(pairs).filter(is_needed)["id"].to_pylist()), None)
            makers = defaultdict(set)
            for shape_id in ids & self._shapes.keys():
                for name in _made_by(self._shapes[shape_id].effects):
                    makers[name].add(shape_id)
            for name in {name for name, _ in needs} - names:
                rows = (row for shape_id in makers[name] for row in self._rows[shape_id])
                self._makers[name] = sorted(rows, key=_position)
                names.add(name)
            runs = {(shape_id, ends) for name, ends in needs for shape_id in makers[name]}

    def _helper_names(self, shape_id: int | None, ends: frozenset[str]) -> set[Name]:
        effects = self._shapes[shape_id].effects
        names = {
            _known_as(name) for name in names_in(decode(effects)) if name.space in ("table", "temporary", "routine")
        }
        return {name for name in names - _made_by(effects) if name.space == "routine" or name.parts[-1] not in ends}

    def written(self, runs: list[Row]) -> Iterator[Written]:
        clearings, previous = 0, dict[int | None, datetime]()
        for run in runs:
            clearings += run["action"] != "add"
            if (shape_id := run["shape_id"]) not in self._shapes:
                continue
            row = self._by_id.get(run["statement_id"])
            if row is None or row["shape_id"] != shape_id:  # it was written under another name, and then put in place
                rows = self._rows[shape_id]
                row = next(iter(rows[: bisect_right(rows, run["at"], key=lambda row: row["at"])][-1:]), None)
                row = row if row and run["action"] in ("rename", "swap") else None
            own = row or {"shape_id": shape_id, "digests": None}
            since = max(run["at"] - _LONGEST_STAGING, previous.get(shape_id, run["at"] - _LONGEST_STAGING))
            rows = [*sorted(self._before(row, _ends(run), since, set()), key=_position), own] if row else [own]
            statements = (Digested(*self._shapes[each["shape_id"]][:2], each["digests"]) for each in rows)
            yield Written(run["at"], run["job"], tuple(run["sources"]), clearings, tuple(statements))
            previous[shape_id] = run["at"]

    def _before(self, row: Row, ends: frozenset[str], since: datetime, seen: set[str]) -> Iterator[Row]:
        """The statements that made what one uses: a routine's last definition, and this run's writes to a table."""
        for name in self._helpers(row["shape_id"], ends):
            makers = self._makers[name]
            end = bisect_left(makers, _position(row), key=_position)
            if name.space == "routine":
                found = makers[max(0, end - 1) : end]
            else:
                found = makers[bisect_left(makers, since, key=lambda each: each["at"]) : end]
                found = [each for each in found if each["connection"] == row["connection"]] or found
            for maker in (each for each in found if each["statement_id"] not in seen):
                seen.add(maker["statement_id"])
                yield maker
                yield from self._before(row | {"shape_id": maker["shape_id"]}, ends, since, seen)


def _position(row: Row) -> tuple[datetime, int]:
    return row["at"], row["order"]


def _known_as(name: Name) -> Name:
    return Name((name.parts[-1].lower(),), "routine" if name.space == "routine" else "table")


@cache
def _made_by(effects: str) -> frozenset[Name]:
    nodes = [*nodes_in(decode(effects))]
    names = [node.target for node in nodes if isinstance(node, Create | Write)]
    return frozenset(map(_known_as, [*names, *(node.name for node in nodes if isinstance(node, Define))]))
