"""`release`: freezes what an asset was built from into a manifest, and verifies that against the store later."""

from __future__ import annotations

import hashlib
import heapq
import json
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta, timezone
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from lineage_miner.core.errors import ConfigError, InputError
from lineage_miner.core.model import CATALOG, DECLARED, SQL_CODE, STAR
from lineage_miner.graph.coverage import days_without_logs, statement_texts
from lineage_miner.graph.edges import among, grouped
from lineage_miner.graph.edits import are_alike
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import FILLING, is_called, latest_runs, runs_at
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.times import is_valid_at, minute
from lineage_miner.graph.walk import Row
from lineage_miner.parse.plans.outline import is_plan
from lineage_miner.store.selections import Among, during

FORMAT = 1
Grade = Literal["exact", "code", "traced", "incomplete"]
Hash = dict[str, str]
Time = Annotated[datetime, msgspec.Meta(tz=True)]
_MOST_BYTES = 200_000_000
_LATEST = datetime.max.replace(tzinfo=timezone.utc)
_Key = tuple[str, datetime | None]
"""A state of an asset: its name, and when it was last written."""
_MEANINGS: dict[Grade, str] = {
    "exact": "The code and the data that it read are both pinned.",
    "code": "The code is pinned, but not all the data that it read.",
    "traced": "What it was built from is known, but not all of the code is pinned.",
    "incomplete": "The logs do not show all that it was built from.",
}
"""Each grade in words, the best first."""
_REASONS: dict[str, tuple[Grade, str]] = {
    "no_run": ("incomplete", "The logs show no run that built it."),
    "declared": ("incomplete", "Only code or a declaration names a source, so when that was read is not known."),
    "no_commit": ("traced", "Its run reported no commit. OpenLineage's sourceCodeLocation facet gives one."),
    "no_version": ("code", "Its rows came from outside, and no run reported its version, as OpenLineage can."),
    "appended": ("code", "Its run added to rows that were there, and earlier runs are not recorded."),
    "several_states": ("code", "It was read in more than one state, and only the latest is followed further."),
}
_MOST_DAYS = 36_500
_OF_STATEMENTS = ("gap", "statement", "routine")
Status = Literal["expired", "changed"]


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Run(_Part, frozen=True):
    at: Time
    job: str
    statement_id: str
    statement_hash: Hash | None
    commit: str | None
    repository: str | None
    rows_written: int | None


class Source(_Part, frozen=True):
    asset: str
    method: str
    read_at: Time | None
    """None for a view, which reads when it is read, and where no run shows when."""
    version: str | None
    review_by: date | None


class State(_Part, frozen=True):
    """An asset as it was when the build read it."""

    asset: str
    type: str | None
    version: str | None
    """As the run that wrote it, or else one that read it, reported it."""
    columns: list[str]
    schema_hash: Hash | None
    run: Run | None
    """The last run that wrote it before then."""
    filled_since: Time | None
    """The first run whose rows may still have been in it. None if that may be from before the logs."""
    sources: list[Source] | None
    """None for an earlier state of an asset, which is not followed further."""


class Limit(_Part, frozen=True):
    """One reason why the build cannot be reproduced exactly."""

    reason: str
    grade: Grade
    assets: list[str]
    detail: str


class Reproducibility(_Part, frozen=True):
    grade: Grade
    meaning: str
    limits: list[Limit]


class Frozen(_Part, frozen=True):
    at: Time
    """The time that was asked about; else when the manifest was made."""
    logs_until: Time | None
    """It knows nothing of what ran later."""
    store_version: int


class Manifest(_Part, frozen=True):
    """The file of a release. docs/guides/passports.md says what its fields mean."""

    format: int
    id: Hash
    asset: str
    reproducibility: Reproducibility
    assets: list[State]
    frozen: Frozen

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self)
        return plain

    def content_id(self) -> Hash:
        """The hash of all but `frozen`, so that one build has one id whenever it is frozen."""
        return hashed({key: value for key, value in self.to_dict().items() if key not in ("id", "frozen")})


class Finding(NamedTuple):
    asset: str
    status: Status
    change: str
    at: datetime | None
    detail: str


class Verification(NamedTuple):
    verdict: Literal["unchanged", "changed", "expired", "inconclusive"]
    findings: list[Finding]
    doubts: list[str]
    """Why a change may have been missed."""
    unwatched: list[str]
    """The assets that no logged run has ever written, so that the logs would not show a change to their rows."""
    logs_until: datetime | None
    assumed: Sequence[str] = ()

    def to_dict(self) -> Row:
        return self._asdict() | {"findings": [finding._asdict() for finding in self.findings]}


def hashed(value: object) -> dict[str, str]:
    """The hash of a value's JSON with sorted keys, no blanks, and all but ASCII escaped.

    >>> hashed(["id", "amount"])["value"] == hashlib.sha256(b'["id","amount"]').hexdigest()
    True
    """
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return {"algorithm": "sha256", "value": hashlib.sha256(text.encode()).hexdigest()}


def schema_hash(columns: list[str]) -> dict[str, str] | None:
    """The hash of the names in their order. None unless all of them are known."""
    return hashed(columns) if columns and STAR not in columns else None


def read_manifest(source: str | os.PathLike[str] | dict[str, Any]) -> Manifest:
    """The manifest in a file, or in JSON that is already parsed."""
    name = "The manifest" if isinstance(source, dict) else os.fspath(source)
    try:
        if isinstance(source, dict):
            plain = source
        elif Path(source).stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is over {_MOST_BYTES // 10**6} MB")
        else:
            plain = json.loads(Path(source).read_bytes())
        if isinstance(plain, dict) and isinstance(plain.get("format"), int) and plain["format"] > FORMAT:
            raise InputError(f"{name} has format {plain['format']}. Upgrade lineage-miner to read it.")
        manifest = msgspec.convert(plain, Manifest)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{name} is no manifest ({error}). Make one with: lineage-miner release freeze") from None
    if manifest.id != manifest.content_id():
        raise InputError(f"{name} has been altered: its id is not that of its content. Use the original.")
    return manifest


class _Builds:
    """What an asset was built from. Each source is taken as it was when it was read, not as it is now."""

    def __init__(self, snapshot: Snapshot, asset: str, moment: datetime | None) -> None:
        """The logs are taken up to `moment`; code and declarations as they are at the time of the snapshot."""
        self._snapshot, self._asset, self._moment = snapshot, asset, moment or _LATEST
        store = self._store = snapshot.store
        ever = snapshot.tracer_of_the_past.reach([Node(asset)], "upstream")
        assets = {asset, *(node.asset for node in ever)}
        into = [Among("target", assets)]
        self._edges = grouped(store.select("edges", where=into).to_pylist(), "target")
        self._designed = grouped(
            among(snapshot.tracer.declared_edges.edges("edges"), "target", assets).to_pylist(), "target"
        )
        self._schemas = grouped(among(store.table("schemas"), "asset", assets).to_pylist(), "asset")
        where = [*into, Among("action", [*FILLING, "drop"]), *during(None, moment)]
        runs = store.select("runs", ["target", "at", "statement_id", "action", "sources"], where)
        runs = runs.sort_by([("at", "ascending"), ("statement_id", "ascending")])
        self._runs_of: Callable[[str], list[Row]] = cache(lambda asset: among(runs, "target", [asset]).to_pylist())

    def states(self) -> list[State]:
        """The asset's state, then those of its sources. Only each asset's latest is followed, so that a cycle ends."""
        found: dict[_Key, State] = {}
        reads: list[tuple[_Key, Source, _Key]] = []
        followed: set[str] = set()
        pending = [(_LATEST - self._moment, self._asset)]
        while pending:
            age, asset = heapq.heappop(pending)
            then = _LATEST - age
            if (key := self._key(asset, then)) in found:
                continue
            found[key] = self._state(asset, then, asset not in followed)
            followed.add(asset)
            for source in found[key].sources or ():
                reads.append((key, source, self._key(source.asset, source.read_at or then)))
                heapq.heappush(pending, (_LATEST - (source.read_at or then), source.asset))
        return self._with_runs(found, reads)

    def _key(self, asset: str, then: datetime) -> _Key:
        filling = self._filling(asset, then)
        return asset, filling[-1]["at"] if filling else None

    def _filling(self, asset: str, then: datetime) -> list[Row]:
        """The runs whose rows it had, from the last that replaced them all or dropped it."""
        runs = self._runs_of(asset)
        end = start = bisect_right(runs, then, key=lambda run: run["at"])
        while start and runs[start - 1]["action"] == "add":
            start -= 1
        return runs[max(start - 1, 0) : end]

    def _state(self, asset: str, then: datetime, is_followed: bool) -> State:
        filling = self._filling(asset, then)
        columns: list[str] = next((row["columns"] for row in self._schemas[asset] if is_valid_at(row, then)), [])
        since, sources = _filled_since(filling), self._sources(asset, then, filling)
        kind = self._snapshot.type(asset)
        return State(asset, kind, None, columns, schema_hash(columns), None, since, sources if is_followed else None)

    def _sources(self, asset: str, then: datetime, filling: list[Row]) -> list[Source]:
        built = filling[-1]["at"] if filling else then
        read = {source: run["at"] for run in filling for source in run["sources"]}
        sources = {}
        for edge in sorted(self._edges[asset], key=lambda edge: edge["valid_from"]):
            # An edge may have ended while rows that came by it are still there.
            if is_valid_at(edge, built) or (edge["source"] in read and edge["valid_from"] <= built):
                at = read.get(edge["source"]) or min(built, edge["last_seen"])
                is_live = self._snapshot.type(asset) == "view" or edge["method"] == CATALOG
                sources[edge["source"]] = Source(edge["source"], edge["method"], None if is_live else at, None, None)
        for edge in self._designed[asset]:
            sources.setdefault(edge["source"], Source(edge["source"], edge["method"], None, None, edge["review_by"]))
        return [sources[name] for name in sorted(sources) if name != asset]

    def _with_runs(self, found: dict[_Key, State], reads: list[tuple[_Key, Source, _Key]]) -> list[State]:
        wanted = [*found, *((reader, source.read_at) for (reader, _), source, _ in reads)]
        runs: dict[Any, Row] = runs_at(self._store, {(asset, at) for asset, at in wanted if at})
        texts = statement_texts(self._store, {run["shape_id"] for run in runs.values()})
        written = {key: runs[key]["data_version"] for key in found if key in runs}
        versions, sources = dict(written), defaultdict(list)
        for reader, source, key in reads:
            stated = runs.get((reader[0], source.read_at), {}).get("versions_read", {})
            version = next((v for n, v in stated.items() if is_called(self._store, source.asset, n)), written.get(key))
            sources[reader].append(replace(source, version=version))
            versions[key] = versions.get(key) or version
        return [
            replace(
                state,
                version=versions.get(key),
                run=_run_of(runs[key], texts) if key in runs else None,
                sources=state.sources and sources[key],
            )
            for key, state in found.items()
        ]


def _filled_since(filling: list[Row]) -> datetime | None:
    if not filling or filling[0]["action"] == "add":
        return None
    is_cleared = not filling[0]["sources"] and len(filling) > 1  # as by the TRUNCATE or CREATE before an INSERT
    at: datetime = filling[is_cleared]["at"]
    return at


def _run_of(run: Row, texts: dict[int | None, str]) -> Run:
    text = texts.get(run["shape_id"])
    facts = {key: run[key] for key in ("at", "job", "statement_id", "commit", "repository", "rows_written")}
    return Run(statement_hash=hashed(text) if text else None, **facts)


def freeze(snapshot: Snapshot, name: str) -> Manifest:
    store, node = snapshot.store, snapshot.find(name)
    if node.column:
        raise ConfigError(f"A release is of a whole asset. Name {node.asset}.")
    if node.asset in snapshot.absent:
        raise ConfigError(f"{node.asset} is not there at that time. Give --as-of a time at which it was.")
    states = _Builds(snapshot, node.asset, snapshot.moment).states()
    limits = [*_limits(states), *(Limit("gap", "incomplete", [], doubt) for doubt in _doubts(snapshot, states))]
    limits.sort(key=lambda limit: -[*_MEANINGS].index(limit.grade))
    grade = limits[0].grade if limits else "exact"
    frozen = Frozen(snapshot.moment or store.known_at, _logs_until(snapshot), snapshot.version)
    manifest = Manifest(FORMAT, {}, node.asset, Reproducibility(grade, _MEANINGS[grade], limits), states, frozen)
    return replace(manifest, id=manifest.content_id())


def _logs_until(snapshot: Snapshot) -> datetime | None:
    end: datetime | None = snapshot.store.published["logs_until"]
    return end and min(end, snapshot.moment or end)


def _missing_logs(snapshot: Snapshot, first: date | None, last: date | None) -> list[str]:
    missing = sorted(day for day in days_without_logs(snapshot.store) if (first or day) <= day <= (last or day))
    others = f" and {len(missing) - 1} more days" if len(missing) > 1 else ""
    return [f"There are no logs for {day}{others}." for day in missing[:1]]


def _doubts(snapshot: Snapshot, states: list[State]) -> list[str]:
    """The doubts about the statements of a build. Those that a later export settles would change the build's id."""
    starts = [state.filled_since.date() if state.filled_since else date.min for state in states if state.run]
    assets, end = {state.asset for state in states}, _logs_until(snapshot)
    first, last = min(starts, default=date.min), end.date() if end else None
    doubts = snapshot.doubts.of(assets, "sources", first=None if first == date.min else first, last=last).doubts
    return [*(str(each) for each in doubts if each.kind in _OF_STATEMENTS), *_missing_logs(snapshot, first, last)]


def _limits(states: list[State]) -> list[Limit]:
    assets = defaultdict(set)
    for reason, asset in _shortcomings(states):
        assets[reason].add(asset)
    return [Limit(name, grade, sorted(assets[name]), why) for name, (grade, why) in _REASONS.items() if name in assets]


def _shortcomings(states: list[State]) -> Iterator[tuple[str, str]]:
    """Each reason and asset, of all that would have to be built again. A source of a known version would not."""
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


def verify(snapshot: Snapshot, manifest: Manifest, keep_days: int | None = None) -> Verification:
    """What has changed or expired since. `keep_days` is how long the tables keep a version that is written over."""
    frozen, end = manifest.frozen, _logs_until(snapshot)
    if snapshot.moment and frozen.logs_until and snapshot.moment < frozen.logs_until:
        raise ConfigError(f"The manifest is of {minute(frozen.logs_until)}. Give a later --as-of, or none.")
    if keep_days is not None and not 0 <= keep_days <= _MOST_DAYS:
        raise ConfigError(f"The days that a version is kept must be from 0 to {_MOST_DAYS:,}.")
    manifest = _under_todays_names(manifest, snapshot.names.renamed)
    if str(snapshot.find(manifest.asset)) != manifest.asset:
        raise ConfigError(f"This store knows nothing of {manifest.asset}. Give the one that it was frozen from.")
    if frozen.logs_until and (end is None or end < frozen.logs_until):
        return Verification("inconclusive", [], ["The store's logs end before those of the manifest."], [], end)
    since = _Since(snapshot, manifest, keep_days)
    findings = sorted(set(since.findings()), key=lambda each: (each.status != "expired", each.asset, each.detail))
    assets = {state.asset for state in manifest.assets}
    doubts, assumed = list[str](), list[str]()
    if end and end != frozen.logs_until:
        first = frozen.logs_until.date() if frozen.logs_until else None
        doubted = snapshot.doubts.of(assets, "sources", first=first, last=end.date())
        doubts, assumed = [*doubted.sentences, *_missing_logs(snapshot, first, end.date())], doubted.assumed
    if snapshot.moment and (end is None or end.date() < snapshot.moment.date()):
        doubts.append("The logs end before the day that was asked about.")
    if not since.latest:
        doubts.append("No log writes any of its assets.")
    verdict = findings[0].status if findings else "inconclusive" if doubts else "unchanged"
    return Verification(verdict, findings, doubts, sorted(assets - since.latest.keys()), end, assumed)


def _under_todays_names(manifest: Manifest, renamed: Callable[[str], str]) -> Manifest:
    """The manifest as it would be frozen today, if a second system has given its assets other names since."""

    def state_of(state: State) -> State:
        sources = state.sources and [replace(source, asset=renamed(source.asset)) for source in state.sources]
        return replace(state, asset=renamed(state.asset), sources=sources)

    return replace(manifest, asset=renamed(manifest.asset), assets=list(map(state_of, manifest.assets)))


class _Since:
    def __init__(self, snapshot: Snapshot, manifest: Manifest, keep_days: int | None) -> None:
        store, self._snapshot, self._manifest, self._keep_days = snapshot.store, snapshot, manifest, keep_days
        self._then, self._now = manifest.frozen.logs_until, snapshot.moment or store.known_at
        assets = {state.asset for state in manifest.assets}
        runs = latest_runs(store, assets, snapshot.moment)
        frozen = runs_at(store, {(state.asset, state.run.at) for state in manifest.assets if state.run})
        texts = statement_texts(store, {run["shape_id"] for run in (*runs.values(), *frozen.values())})
        self.latest = {asset: _run_of(run, texts) for asset, run in runs.items()}
        for (asset, _), run in frozen.items():  # a plan that is only printed in another way is the same statement
            was, now = (texts.get(each["shape_id"], "") for each in (run, runs.get(asset, run)))
            if asset in runs and is_plan(was) and are_alike(was, now, asset):
                self.latest[asset] = _run_of(runs[asset] | {"shape_id": run["shape_id"]}, texts)
        self._gone = snapshot.absent - Snapshot(snapshot.store, self._then).absent
        self._schemas = grouped(among(store.table("schemas"), "asset", assets).to_pylist(), "asset")
        first = min((state.run.at for state in manifest.assets if state.run), default=self._then)
        where = [Among("target", assets), Among("action", [*FILLING, "drop"]), *during(first, snapshot.moment)]
        self._writes = grouped(
            store.select("runs", ["target", "at", "action"], where).sort_by("at").to_pylist(), "target"
        )

    def findings(self) -> Iterator[Finding]:
        yield from self._revisions()
        for state in self._manifest.assets:
            yield from self._of_its_rows(state)
            if state.sources is not None and state.asset not in self._snapshot.absent:
                yield from self._of_its_making(state)

    def _is_new(self, at: datetime) -> bool:
        return self._then is None or at > self._then

    def _revisions(self) -> Iterator[Finding]:
        """Where late or withdrawn logs, or a changed declaration, show another build than the frozen one."""
        again = _Builds(self._snapshot, self._manifest.asset, self._then).states()
        now = {state.asset: state for state in again if state.sources is not None}
        for was in (state for state in self._manifest.assets if state.sources is not None and state.asset in now):
            old, new = ({source.asset for source in state.sources or ()} for state in (was, now[was.asset]))
            new -= {each.asset for each in now[was.asset].sources or () if each.method == CATALOG} - old  # only learnt
            if old != new:
                yield Finding(was.asset, "changed", "sources", None, _difference(sorted(old), sorted(new)))
            built, rebuilt = (minute(state.run.at) if state.run else "none" for state in (was, now[was.asset]))
            if (was.run and was.run.at) != ((run := now[was.asset].run) and run.at):
                detail = f"the store now has another run for it: {rebuilt}, not {built}"
                yield Finding(was.asset, "changed", "revised", None, detail)

    def _of_its_rows(self, state: State) -> Iterator[Finding]:
        asset, built = state.asset, state.run.at if state.run else self._then
        later = [write for write in self._writes[asset] if built is None or write["at"] > built]
        new = [write for write in later if self._is_new(write["at"])]
        drops = [write["at"] for write in new if write["action"] == "drop"]
        if asset in self._gone:
            yield Finding(asset, "expired", "dropped", drops[-1] if drops else None, "dropped or renamed")
        elif state.type == "view":  # it has no rows of its own
            return
        elif state.version and drops:
            yield Finding(
                asset, "expired", "dropped", drops[0], f"dropped with version {state.version}, and made again"
            )
        elif state.version and later and self._keep_days is not None and self._has_expired(later[0]["at"]):
            detail = f"version {state.version} was written over more than {self._keep_days} days ago"
            yield Finding(asset, "expired", "version", later[0]["at"], detail)
        elif new and state.version:
            kept = "how long it is kept is not known" if self._keep_days is None else "it should still be kept"
            yield Finding(asset, "changed", "written", new[0]["at"], f"written since version {state.version}; {kept}")
        elif replacing := [write for write in new if write["action"] != "add"]:
            detail = "its rows were replaced, and no version of the old ones is known"
            yield Finding(asset, "expired", "replaced", replacing[0]["at"], detail)
        elif new:
            yield Finding(asset, "changed", "written", new[0]["at"], "rows were added, changed or deleted")

    def _has_expired(self, written_over: datetime) -> bool:
        return self._now - written_over > timedelta(self._keep_days or 0)

    def _of_its_making(self, state: State) -> Iterator[Finding]:
        asset, latest = state.asset, self.latest.get(state.asset)
        then, now = (
            next((row for row in self._schemas[asset] if is_valid_at(row, at)), None)
            for at in (self._then, self._snapshot.moment)
        )
        if now and now is not then and now["columns"] != state.columns and state.schema_hash:
            known = schema_hash(now["columns"])
            detail = _difference(state.columns, now["columns"]) if known else "its columns are no longer all known"
            yield Finding(asset, "changed", "schema", now["valid_from"], detail)
        if state.run and latest and self._is_new(latest.at) and (detail := _new_code(state.run, latest)):
            yield Finding(asset, "changed", "code", None, detail)
        for source in state.sources or ():
            due = source.review_by
            if (
                due
                and self._manifest.frozen.at.date() <= due < self._now.date()
                and self._is_overdue(source.asset, asset)
            ):
                detail = f"the review of its declared source {source.asset} was due by {due}"
                yield Finding(asset, "expired", "review", None, detail)

    def _is_overdue(self, source: str, target: str) -> bool:
        edges = among(
            among(self._snapshot.tracer.declared_edges.edges("edges"), "source", [source]), "target", [target]
        )
        return any(edges["overdue"].to_pylist())


def _new_code(was: Run, now: Run) -> str:
    if was.commit and now.commit and was.commit != now.commit:
        return f"now built from commit {now.commit}, not {was.commit}"
    is_other = was.statement_hash and now.statement_hash and was.statement_hash != now.statement_hash
    return "last written by another statement" if is_other else ""


def _difference(old: list[str], new: list[str]) -> str:
    sides = {"added": [name for name in new if name not in old], "removed": [name for name in old if name not in new]}
    return "; ".join(f"{word} {', '.join(names)}" for word, names in sides.items() if names) or "reordered"
