"""The runs that wrote some assets, those that tried to, and the quality checks that they reported."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any

import pyarrow.compute as pc

from lineage_miner.assets.names import AssetName, without_system
from lineage_miner.attribution import identify
from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.model import OPENLINEAGE, Outcome
from lineage_miner.core.schedule import LONGEST_PERIOD_DAYS
from lineage_miner.graph.cache import Lookups
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.edges import among
from lineage_miner.graph.names import logged_names
from lineage_miner.graph.walk import Row
from lineage_miner.parse.ir import Create, Empty, Invoke, Rename, Table, Write, decode, nodes_in
from lineage_miner.parse.sql.comparison import tokens_of
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Condition, during

_FIELDS = ["target", "at", "job", "account", "action", "statement_id", "shape_id", "facts", "sources"]
_OF_THE_CODE = ("commit", "branch", "repository", "path")
_OF_THE_CALLER = ("application", "call_site")
_WHO = ("account", "role", "client", "labels")
_ONE_LOAD = timedelta(hours=1)
FILLING = ("add", "replace", "rename", "swap")
"""The actions that bring rows."""


def runs(store: StoreReader, assets: Collection[str], since: datetime | None, moment: datetime | None) -> list[Row]:
    """The runs that wrote some assets, oldest first, with `rows_written`, `data_version` and `commit` where logged."""
    return _with_facts(store, store.select("runs", _FIELDS, [Among("target", assets), *during(since, moment)]))


def last_writes(store: StoreReader, assets: Collection[str] | None, moment: datetime | None) -> dict[str, datetime]:
    where: list[Condition] = [Among("action", FILLING), *during(None, moment)]
    last = store.totals(
        "runs", ["target"], {"at": "max"}, where + ([] if assets is None else [Among("target", assets)])
    )
    return dict(zip(last["target"].to_pylist(), last["at"].to_pylist(), strict=True))


def latest_runs(store: StoreReader, assets: Collection[str] | None, moment: datetime | None) -> dict[str, Row]:
    """The last run that brought rows to each asset."""
    return {asset: run for (asset, _), run in runs_at(store, set(last_writes(store, assets, moment).items())).items()}


def runs_at(store: StoreReader, wanted: set[tuple[str, datetime]]) -> dict[tuple[str, datetime], Row]:
    """The runs that brought rows to some assets at some instants."""
    times, assets = {at for _, at in wanted}, {asset for asset, _ in wanted}
    where = [Among("day", {at.date() for at in times}), Among("target", assets), Among("action", FILLING)]
    found = _with_facts(store, among(store.select("runs", _FIELDS, where), "at", times))  # many times are slow to plan
    return {key: run for run in found if (key := (run["target"], run["at"])) in wanted}


def failed_runs(store: StoreReader, known: list[Row], since: datetime | None, moment: datetime | None) -> list[Row]:
    """The statements that failed to write the targets of some `known` runs.

    A failed statement is not analysed, so its target is the one that its log names, that of the runs of its shape,
    or else those of its job.
    """
    by_shape: dict[int | None, dict[str, str]] = defaultdict(dict)
    by_job: dict[str, dict[str, str]] = defaultdict(dict)
    times: dict[str, dict[str, list[datetime]]] = defaultdict(lambda: defaultdict(list))
    for run in known:
        times[run["job"]][run["target"]].append(run["at"])
        by_shape[run["shape_id"]][run["target"]] = by_job[run["job"]][run["target"]] = run["job"]
    where = [Among("outcome", [Outcome.FAILED.value]), *during(since, moment)]
    found: list[Row] = []
    fields = ["at", "statement_id", "shape_id", "catalog", "schema", "facts", "dialect", *_WHO]
    failures, last_jobs = store.select("statements", fields, where), {run["target"]: run["job"] for run in known}
    texts = statement_texts(store, by_shape.keys() & set(failures["shape_id"].to_pylist()))
    for failed in failures.sort_by("at").to_pylist():
        account, role, client, labels = map(failed.pop, _WHO)
        if failed.pop("dialect") == SPARK_PLAN.name:  # a failed plan is not read, so all have the id of no text
            failed["shape_id"] = None
        who = identify(store.consumer_rules, account, role, client, labels, None)
        alike = {
            target: job
            for target, job in by_shape.get(failed["shape_id"] or 0, {}).items()
            if not who.is_job or job in (who.consumer, target)
            if _could_mean(target, texts.get(failed["shape_id"], ""), failed["catalog"], failed["schema"])
        }
        targets = alike or by_job.get(who.consumer, {})
        meant_for = json.loads(failed.pop("facts") or "{}").get("meant_for")
        if named := meant_for and logged_names(store).called(store.asset_rules.meant_by(meant_for), None):
            targets = {target: targets.get(target, last_jobs[target]) for target in named if target in last_jobs}
        elif failed["shape_id"] is None:
            targets = {target: targets[target] for target in _left_unwritten(failed["at"], times[who.consumer])}
        found += (failed | {"target": target, "job": job} for target, job in targets.items())
    return found


def _left_unwritten(failed_at: datetime, written: dict[str, list[datetime]]) -> list[str]:
    """Which of a job's targets a failure with no text may have been for. If the job went on and wrote all, none."""

    def near(times: list[datetime]) -> list[datetime]:
        leeway = min(_ONE_LOAD, max((later - at for at, later in pairwise(times)), default=_ONE_LOAD) / 2)
        return [at for at in times if abs(at - failed_at) <= leeway]

    done = {target: near(times) for target, times in written.items()}
    went_on = any(at > failed_at for times in done.values() for at in times)
    return [target for target, times in done.items() if not times] or ([] if went_on else [*written])


def _could_mean(target: str, text: str, catalog: str | None, schema: str | None) -> bool:
    """Whether a text, run in this schema, could write the target. In another schema it writes another table."""
    name = AssetName.parse(target.lower())
    qualifiers = {part for token in tokens_of(text) if token.kind == "name" for part in token.text.split(".")[:-1]}
    stood_in = zip(reversed(name.parts[:-1]), (schema, catalog), strict=False)
    return all(not now or part in qualifiers or part in now.lower().split(",") for part, now in stood_in)


def last_fillings(store: Lookups, assets: Collection[str], moment: datetime | None) -> dict[str, datetime]:
    """When each asset last got rows. Unlike `last_writes`, it leaves out the statements that only take rows away."""
    where: list[Condition] = [Among("target", assets), Among("action", FILLING), *during(None, moment)]
    last = store.totals("runs", ["target", "shape_id"], {"at": "max"}, where).sort_by("at").to_pylist()
    shapes = store.select(
        "shapes", ["shape_id", "effects"], [Among("shape_id", {r["shape_id"] for r in last} - {None})]
    )
    deleting = {shape["shape_id"] for shape in shapes.to_pylist() if _only_deletes(shape["effects"])}
    return {run["target"]: run["at"] for run in last if run["shape_id"] not in deleting}


def without_bare_creations(store: StoreReader, known: list[Row]) -> list[Row]:
    """The runs, less those of a statement that only makes an empty table."""
    wanted = {run["shape_id"] for run in known if not run["sources"]} - {None}
    shapes = store.select("shapes", ["shape_id", "effects"], [Among("shape_id", wanted)]).to_pylist() if wanted else []
    bare = {shape["shape_id"] for shape in shapes if _only_creates(shape["effects"])}
    return [run for run in known if run["shape_id"] not in bare]


def _only_creates(effects: str) -> bool:
    writes = [effect for effect in decode(effects) if isinstance(effect, Write | Create | Rename | Invoke)]
    return bool(writes) and all(isinstance(it, Create) and not (it.query and it.with_data) for it in writes)


@lru_cache(maxsize=1024)
def _only_deletes(effects: str) -> bool:
    """Whether a statement takes rows away and brings none. Unlike a load of files, a DELETE reads its own target."""
    writes = [effect for effect in decode(effects) if isinstance(effect, Write | Create | Empty | Rename | Invoke)]
    return bool(writes) and all(
        isinstance(write, Empty)
        or (
            isinstance(write, Write)
            and write.match == "none"
            and any(isinstance(node, Table) and node.name == write.target for node in nodes_in(write.query))
        )
        for write in writes
    )


def main_facts(store: StoreReader, run: Row) -> Row:
    """A stored run's `application` and `call_site`, which Spark's logs give, its `rows_written` and `data_version`."""
    facts = json.loads(run["facts"] or "{}")
    return _main_facts(facts, _of_target(store, run, facts))


def _of_target(store: StoreReader, run: Row, facts: Row) -> Row:
    return next((about for name, about in facts.get("assets", {}).items() if is_called(store, run["target"], name)), {})


def _main_facts(facts: Row, own: Row) -> Row:
    written = {"rows_written": own.get("rows_written", facts.get("rows_written")), "data_version": own.get("version")}
    return {key: facts.get(key) for key in _OF_THE_CALLER} | written


def is_called(store: StoreReader, asset: str, stated: str) -> bool:
    """Whether a run's facts mean an asset. They keep the names that its event gave, from before aliases and systems."""
    return store.asset_rules.meant_by(stated).lower() in _stated_names(asset)


def _stated_names(asset: str) -> set[str]:
    return {asset.lower(), without_system(asset).lower()}


def _with_facts(store: StoreReader, stored: Any) -> list[Row]:
    rows: list[Row] = stored.sort_by([("at", "ascending"), ("statement_id", "ascending")]).to_pylist()
    for run in rows:
        facts = json.loads(run.pop("facts") or "{}")
        assets, own = facts.get("assets", {}), _of_target(store, run, facts)
        run |= {key: facts.get(key) for key in _OF_THE_CODE} | _main_facts(facts, own)
        run["versions_read"] = {
            n: about["version"] for n, about in assets.items() if about is not own and "version" in about
        }
        run["owners"] = own.get("owners") or facts.get("owners", [])
    return rows


def checks(store: StoreReader, assets: Collection[str], since: datetime | None, moment: datetime | None) -> list[Row]:
    """The results of the quality checks that OpenLineage reports on some assets, oldest first."""
    # A run that only tests writes nothing, so it is not in `runs`.
    where = [Among("method", [OPENLINEAGE]), *during(since, moment)]
    events = store.select("statements", ["at", "statement_id", "facts"], where)
    called = defaultdict(list)
    for asset in assets:
        for name in _stated_names(asset):
            called[name].append(asset)
    return [
        {"at": event["at"], "asset": asset, "statement_id": event["statement_id"]}
        | {key: result.get(key) for key in ("column", "check", "passed")}
        for event in events.filter(pc.match_substring(events["facts"], '"checks"')).sort_by("at").to_pylist()
        for name, about in json.loads(event["facts"]).get("assets", {}).items()
        for asset in called.get(store.asset_rules.meant_by(name).lower(), ())
        for result in about.get("checks", ())
    ]


def latest_checks(store: StoreReader, assets: Collection[str], moment: datetime | None) -> dict[str, list[Row]]:
    """The last result of each check that was still being run at the moment."""
    end = min(filter(None, (moment, store.published["logs_until"])), default=None)
    results = checks(store, assets, end and end - timedelta(LONGEST_PERIOD_DAYS), moment)
    latest = defaultdict(list)
    for _, result in sorted({(r["asset"], r["column"] or "", r["check"] or ""): r for r in results}.items()):
        latest[result["asset"]].append(result)
    return latest
