"""What has changed or expired since a manifest was frozen."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

from lineage_miner.answers.hashes import schema_hash
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.answers.release.builds import Builds, run_of
from lineage_miner.answers.release.freezing import doubts_between, logs_until
from lineage_miner.answers.release.manifest import Manifest, Run, State
from lineage_miner.errors import ConfigError
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.edges import among, grouped
from lineage_miner.graph.runs import FILLING, latest_runs
from lineage_miner.graph.times import holds, minute
from lineage_miner.graph.walk import Row
from lineage_miner.store.selections import Among, during

_MOST_DAYS = 36_500
Status = Literal["expired", "changed"]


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

    def to_dict(self) -> Row:
        return self._asdict() | {"findings": [finding._asdict() for finding in self.findings]}


def verify(inquiry: Inquiry, manifest: Manifest, keep_days: int | None = None) -> Verification:
    """`keep_days` is how long the tables keep a version once it has been written over."""
    frozen, end = manifest.frozen, logs_until(inquiry)
    if inquiry.moment and frozen.logs_until and inquiry.moment < frozen.logs_until:
        raise ConfigError(f"The manifest is of {minute(frozen.logs_until)}. Give a later --as-of, or none.")
    if keep_days is not None and not 0 <= keep_days <= _MOST_DAYS:
        raise ConfigError(f"The days that a version is kept must be from 0 to {_MOST_DAYS:,}.")
    if inquiry.graph.find(manifest.asset) != manifest.asset:
        raise ConfigError(f"This store knows nothing of {manifest.asset}. Give the one that it was frozen from.")
    if frozen.logs_until and (end is None or end < frozen.logs_until):
        return Verification("inconclusive", [], ["The store's logs end before those of the manifest."], [], end)
    since = _Since(inquiry, manifest, keep_days)
    findings = sorted(set(since.findings()), key=lambda each: (each.status != "expired", each.asset, each.detail))
    assets = {state.asset for state in manifest.assets}
    doubts = []
    if end and end != frozen.logs_until:
        doubts = doubts_between(
            inquiry, assets, frozen.logs_until.date() if frozen.logs_until else date.min, end.date()
        )
    if inquiry.moment and (end is None or end.date() < inquiry.moment.date()):
        doubts.append("The logs end before the day that was asked about.")
    if not since.latest:
        doubts.append("No log writes any of its assets.")
    verdict = findings[0].status if findings else "inconclusive" if doubts else "unchanged"
    return Verification(verdict, findings, doubts, sorted(assets - since.latest.keys()), end)


class _Since:
    def __init__(self, inquiry: Inquiry, manifest: Manifest, keep_days: int | None) -> None:
        store, self._inquiry, self._manifest, self._keep_days = inquiry.store, inquiry, manifest, keep_days
        self._then, self._now = manifest.frozen.logs_until, inquiry.moment or store.known_at
        assets = {state.asset for state in manifest.assets}
        runs = latest_runs(store, assets, inquiry.moment)
        texts = statement_texts(store, {run["shape_id"] for run in runs.values()})
        self.latest = {asset: run_of(run, texts) for asset, run in runs.items()}
        self._gone = inquiry.absent - Inquiry(inquiry.graph, self._then).absent
        self._schemas = grouped(among(store.table("schemas"), "asset", assets).to_pylist(), "asset")
        first = min((state.run.at for state in manifest.assets if state.run), default=self._then)
        where = [Among("target", assets), Among("action", [*FILLING, "drop"]), *during(first, inquiry.moment)]
        self._writes = grouped(
            store.select("runs", ["target", "at", "action"], where).sort_by("at").to_pylist(), "target"
        )

    def findings(self) -> Iterator[Finding]:
        yield from self._revisions()
        for state in self._manifest.assets:
            yield from self._of_its_rows(state)
            if state.sources is not None and state.asset not in self._inquiry.absent:
                yield from self._of_its_making(state)

    def _is_new(self, at: datetime) -> bool:
        return self._then is None or at > self._then

    def _revisions(self) -> Iterator[Finding]:
        """Late or withdrawn logs, or a changed declaration, tell of another build than the one that was frozen."""
        again = Builds(self._inquiry, self._manifest.asset, self._then).states()
        now = {state.asset: state for state in again if state.sources is not None}
        for was in (state for state in self._manifest.assets if state.sources is not None and state.asset in now):
            old, new = ({source.asset for source in state.sources or ()} for state in (was, now[was.asset]))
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
        elif state.version and later and self._keep_days is not None and self._lapsed(later[0]["at"]):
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

    def _lapsed(self, written_over: datetime) -> bool:
        return self._now - written_over > timedelta(self._keep_days or 0)

    def _of_its_making(self, state: State) -> Iterator[Finding]:
        asset, latest = state.asset, self.latest.get(state.asset)
        then, now = (
            next((row for row in self._schemas[asset] if holds(row, at)), None)
            for at in (self._then, self._inquiry.moment)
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
        edges = among(among(self._inquiry.tracer.designs.edges("edges"), "source", [source]), "target", [target])
        return any(edges["overdue"].to_pylist())


def _new_code(was: Run, now: Run) -> str:
    if was.commit and now.commit and was.commit != now.commit:
        return f"now built from commit {now.commit}, not {was.commit}"
    is_other = was.statement_hash and now.statement_hash and was.statement_hash != now.statement_hash
    return "last written by another statement" if is_other else ""


def _difference(old: list[str], new: list[str]) -> str:
    sides = {"added": [name for name in new if name not in old], "removed": [name for name in old if name not in new]}
    return "; ".join(f"{word} {', '.join(names)}" for word, names in sides.items() if names) or "reordered"
