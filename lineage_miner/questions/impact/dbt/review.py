"""The impact of a dbt manifest: what its nodes' fates mean for production's assets, and for their readers."""

from __future__ import annotations

import re
import secrets
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from lineage_miner.core.model import STAR
from lineage_miner.core.secret_key import KEY_VARIABLE, Key, known_key
from lineage_miner.core.wording import listed
from lineage_miner.declared.code import dialect_of, manifest_in
from lineage_miner.declared.dbt import BUILT
from lineage_miner.declared.dbt_nodes import Project
from lineage_miner.engine.session import deep_recursion
from lineage_miner.graph.changes import Change
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.graph.names import Node
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Hop, Row
from lineage_miner.questions.impact.dbt.fate import Cause, Fate, Unknown
from lineage_miner.questions.impact.dbt.nodes import Fates
from lineage_miner.questions.impact.dbt.selector import selector, to_rebuild
from lineage_miner.questions.impact.dependents import KnockOn, Successors
from lineage_miner.questions.impact.objects import Objects
from lineage_miner.questions.impact.reach import Affected, Effect, Impact, Proposal, impact, in_order
from lineage_miner.questions.impact.usage import reading
from lineage_miner.questions.production import DBT_JOBS, Production
from lineage_miner.questions.readers import readers
from lineage_miner.sources.files import about

_A_BASE = "Mine production's manifest, as `dbt compile` writes it, or name it with --base."
_DOUBTS: dict[Unknown, str] = {
    "uncompiled": "The manifest has no compiled SQL for {}, which may have changed. Make it with `dbt compile`.",
    "base": f"What production runs for {{}} is not known well enough to compare. {_A_BASE}",
    "key": "The literals and settings of {} cannot be compared without the key under which production's manifest was "
    f"mined. Set {KEY_VARIABLE} to it, or name that manifest with --base.",
    "unfollowed": "The SQL of {} could not be followed. `lineage-miner explain` on it shows more.",
    "opaque": "What the change to {} does to readers is not known. Check it by hand.",
    "branch": "A column that is gone is named by {} in a branch that was not compiled. Check that branch.",
    "source": "The logs show no such column as is used by {}. If it is new, mine a log or an export that has it.",
}
_MOST_NAMED = 5
_TAKES_ALL = re.compile(r"(?:\bselect|\bdistinct|[,.])\s*\*|^\s*(?:table|copy)\b", re.IGNORECASE)


def projects(snapshot: Snapshot, file: Path, base: Path | None, dialect: str | None) -> tuple[Project, Production]:
    """The project of a manifest, and what production has of it."""

    def project(path: Path, key: Key | None) -> Project:
        with about(path):
            manifest = manifest_in(path)
        return Project(manifest, dialect_of(manifest, dialect), key)

    key = Key(secrets.token_bytes(32), "this review") if base else known_key()
    proposed = project(file, key)
    production = Production(snapshot, proposed, project(base, key) if base else None)
    if production.base.is_logged:
        proposed = Project(proposed.manifest, proposed.dialect, key, as_run=True)
        production = Production(snapshot, proposed)
    return proposed, production


def impact_of_manifest(snapshot: Snapshot, file: Path, base: Path | None, dialect: str | None) -> Impact:
    with deep_recursion():
        return _Review(snapshot, *projects(snapshot, file, base, dialect)).impact()


class _Review:
    def __init__(self, snapshot: Snapshot, project: Project, production: Production) -> None:
        self._snapshot, self._project, self._production = snapshot, project, production
        self._fates = fates = Fates(project, production, KnownAssets(snapshot.store, snapshot.moment))
        built = (name for name, row in project.rows.items() if row.kind in BUILT)
        self._assets = {name: asset for name in built if (asset := production.asset_of(name))}
        """Where each node would be built."""
        self._today = {new: production.assets[old] for new, old in fates.earlier.items() if old in production.assets}
        self._left = {production.assets[name]: name for name in fates.deleted if name in production.assets}
        self._left |= {asset: name for name, asset in self._today.items() if self._assets.get(name) != asset}
        self._left = {
            asset: name
            for asset, name in self._left.items()
            if not name.startswith("source.") and asset not in self._assets.values()
        }
        """The assets that dbt would no longer build, each with its node."""
        self._nodes = {asset: name for name, asset in self._assets.items()}
        self._failed = {name: fate.failure for name, fate in fates.of.items() if fate.failure}
        self._changes = list(self._all_changes())
        breaking = [each for each in self._changes if each["breaking"] and each["asset"] in self._nodes]
        self._removed = {_node(each) for each in breaking if each["action"] == "removed" and each["column"]}
        self._changed = {_node(each) for each in breaking if each["action"] != "removed"}

    def _asset(self, name: str) -> str:
        """An ephemeral model goes by its node's name."""
        return self._assets.get(name) or self._production.assets.get(name) or name

    def _all_changes(self) -> Iterator[Row]:
        for asset, name in sorted(self._left.items()):
            if name in self._fates.deleted:
                words = f"{name.partition('.')[0]} deleted"
            else:
                words = f"now built as {self._assets[name]}" if name in self._assets else "now ephemeral"
            yield _row(asset, name, Change(None, "schema", "removed", f"{words}, so this is no longer refreshed", True))
        for name in self._fates.order:
            fate, asset = self._fates.of.get(name, Fate()), self._asset(name)
            if name in self._assets and asset != self._today.get(name):
                yield _row(asset, name, self._arrival(name, asset))
            if self._project.rows[name].kind in BUILT:
                yield from (_row(asset, name, change) for change in fate.changes)
            if fate.failure:
                yield _row(asset, name, Change(None, "logic", "changed", f"would fail: {fate.failure[1]}", False)) | {
                    "breaking": True,
                    "action": "removed",
                }

    def _arrival(self, name: str, asset: str) -> Change:
        if self._production.may_have(name, asset):
            self._fates.of.setdefault(name, Fate()).unknown["base"] = ""
            return Change(None, "logic", "changed", "the base lacks it, but it may run already", False)
        if self._snapshot.type(asset) and asset not in self._snapshot.absent:
            return Change(None, "logic", "changed", "takes the place of a table that is there", True)
        return Change(None, "schema", "added", f"new {self._project.rows[name].kind}", False)

    def _is_judged(self, job: str | None) -> bool:
        """Whether a job is one whose new code has been read, or that the project no longer has."""
        name = job or ""
        if name.startswith("test."):
            is_gone = name not in self._project.rows and self._production.is_own(name)
            return is_gone or (self._fates.of.get(name, Fate()).is_edited and not self._production.base.is_logged)
        return (
            name in self._nodes or name in self._left or (name.startswith(DBT_JOBS) and self._production.is_own(name))
        )

    def _passes(self, near: Node, hop: Hop, far: Node) -> bool:
        """Whether an edge of today still counts."""
        if far.asset.startswith("exposure.") and self._production.is_own(far.asset):
            return False  # the manifest's own are taken
        if far.asset not in self._nodes:  # such as what a CI run of the project has built elsewhere
            return not self._is_judged(hop.job)
        if near not in self._removed and near.asset not in self._left:
            return True
        parents = self._production.base.rows.get(self._fates.earlier.get(self._nodes[far.asset], ""))
        is_through_a_ref = parents and any(
            self._production.assets.get(each) in (near.asset, None) for each in parents.parents
        )
        return not (is_through_a_ref or (self._production.base.is_logged and self._is_judged(hop.job)))

    def impact(self) -> Impact:
        snapshot, objects = self._snapshot, Objects(self._snapshot)
        consumers = snapshot.store.totals("consumers", ["consumer"], {})["consumer"].to_pylist()
        judged = {*filter(self._is_judged, consumers), *self._nodes, *self._left, *self._assets}
        knock_on = KnockOn(snapshot, Successors((), judged), objects)
        for change in (each for each in self._changes if each["kind"] == "schema" and each["asset"] in self._nodes):
            change["breaking"] |= self._follow(change, knock_on)
        dependents = [
            each for each in objects.dependents(sorted(self._removed, key=str)) if each.asset not in self._nodes
        ]
        knock_on.follow_objects(dependents, {})
        lost, stale = self._stopped()
        inherited = list(self._inherited())
        proposal = Proposal(
            sorted({*self._removed, *lost}, key=str),
            knock_on.vanishing,
            knock_on.failing,
            self._passes,
            judged,
            dependents=dependents,
            stale=stale,
        )
        starts = self._changed | {Node(row["asset"], row["column"]) for row in inherited}
        found = impact(snapshot, sorted(starts, key=str), proposal)
        self._complete(found, inherited)
        found.doubts[:0] = [*self._doubts(), *dict.fromkeys(knock_on.doubts)]
        return found

    def _follow(self, change: Row, knock_on: KnockOn) -> bool:
        """Whether a job outside the project counts on a table's columns as they are."""
        asset, column = change["asset"], change["column"]
        if column:
            return knock_on.follow(Node(asset, column), "added" if change["action"] == "added" else "dropped")
        if change["action"] != "changed":
            return False
        statements = reading(self._snapshot, asset)
        counting = {read.consumer for read in readers(self._snapshot, [Node(asset)], (), set_aside=False)}
        names = [name for name in counting if any(_TAKES_ALL.search(each.text) for each in statements.get(name, ()))]
        if names := sorted(name for name in names if not name.startswith(DBT_JOBS) and not self._is_judged(name)):
            knock_on.doubts.append(f"{listed(names, _MOST_NAMED)} may take the columns of {asset} by their order")
        return bool(names)

    def _stopped(self) -> tuple[list[Node], list[Node]]:
        """The assets that would no longer be built: the views that then fail or go, and the rest."""
        failed = [self._assets[name] for name in self._failed if name in self._assets]
        fragile = [*failed, *(self._left if self._project.dialect.views_bind_early else ())]
        views = {asset for asset in fragile if self._snapshot.type(asset) == "view"}
        return [*map(Node, sorted(views))], [*map(Node, sorted({*failed, *self._left} - views))]

    def _inherited(self) -> Iterator[Affected]:
        """What changes with a parent and no edge of the store leads to, as below an ephemeral model."""
        starts = [*self._changed, *(Node(self._asset(name)) for name in self._failed)]
        reached = {*starts, *self._snapshot.tracer.reach(starts, "downstream", passes=self._passes)}
        for name in (name for name in self._fates.order if name in self._fates.of and name in self._today):
            for column, cause in self._fates.of[name].inherited.items():
                node = Node(self._today[name], None if column == STAR else column)
                node = node._replace(column=self._fates.of[name].renamed.get(node.column or "", node.column))
                if reached.isdisjoint((node, Node(node.asset))) and node.column not in self._fates.of[name].added:
                    reached.update(self._snapshot.tracer.reach([node], "downstream", passes=self._passes))
                    yield self._affected(node, "values" if node.column else "rows", cause) | {"job": name}

    def _affected(self, node: Node, effect: Effect, cause: Cause, consumer: str | None = None) -> Affected:
        path = dict.fromkeys([str(Node(self._asset(cause[0]), cause[1])), consumer or str(node)])
        return {
            "owner": self._snapshot.owner(node.asset), "asset": node.asset, "column": node.column, "consumer": consumer,
            "type": "test" if consumer else self._snapshot.type(node.asset), "effect": effect, "depth": 1, "how": None,
            "expression": None, "job": None, "dormant": False, "last_read": None, "path": [*path], "object": None,
        }  # fmt: skip

    def _failures(self) -> Iterator[Affected]:
        for name, (cause, _) in self._failed.items():
            row = self._project.rows[name]
            if row.kind == "test":
                tested = cause[0] if cause[0] != name else next(iter(row.parents), name)
                yield self._affected(Node(self._asset(tested), cause[1]), "breaks", (tested, cause[1]), name)
            else:
                yield self._affected(Node(self._asset(name)), "breaks", cause) | {"job": name, "type": row.kind}

    def _exposures(self, rows: list[Affected]) -> Iterator[Affected]:
        """The exposures of what changes. They do not say which columns they use."""
        touched: dict[str, tuple[Effect, list[str]]] = {}
        for row in (row for row in rows[::-1] if not row["consumer"]):
            touched[row["asset"]] = row["effect"], row["path"]
        for node in sorted({*self._changed, *self._removed}, key=str, reverse=True):
            touched[node.asset] = "values" if node.column else "rows", [str(node)]
        manifest = self._project.manifest
        for name, exposure in manifest.nodes.items():
            for parent in sorted(manifest.parent_nodes(exposure)) if exposure.resource_type == "exposure" else ():
                left = self._today.get(parent, "")
                if found := ("stale", [left]) if left in self._left else touched.get(self._asset(parent)):
                    effect = {"values": "possible", "breaks": "stale"}.get(found[0], found[0])
                    own = {"path": [*found[1], name], "depth": len(found[1]), "type": exposure.type or "exposure"}
                    yield self._affected(Node(name), effect, (parent, None)) | own  # type: ignore[arg-type,misc]
                    break

    def _complete(self, found: Impact, inherited: list[Affected]) -> None:
        """Add what only the manifest tells."""
        failures = list(self._failures())
        failing = {row["consumer"] or row["asset"] for row in failures}
        rows = [*failures, *inherited]
        rows += (row for row in found.affected if (row["consumer"] or row["asset"]) not in failing)
        rows = [row for row in rows if row["effect"] != "stale" or row["consumer"] not in self._project.rows]  # tests
        manifest = self._project.manifest
        for row in [*rows, *self._exposures(rows)]:
            node = manifest.nodes.get(self._nodes.get(row["asset"], row["asset"]))
            is_own = not row["consumer"] or row["consumer"] in self._project.rows
            row["owner"] = row["owner"] or (manifest.owner(node) if node and is_own else None)
            rows += [row] * row["asset"].startswith("exposure.") * (row not in rows)
        found.affected, found.changes, found.base = in_order(rows), self._changes, self._production.base.name
        moved = {name for name in (*self._assets, *self._today) if self._assets.get(name) != self._today.get(name)}
        chosen = to_rebuild(self._project, self._fates, moved)
        found.select = selector(self._project, self._fates.order, chosen)
        anew = [name for name in chosen if name in self._fates.of and self._fates.of[name].needs_full_refresh]
        found.full_refresh = selector(self._project, self._fates.order, anew)
        if not found.affected and (unseen := self._project.uncompared_variables()):
            found.assumed.append(
                f"Variables are taken to be as in production where {listed(unseen, _MOST_NAMED)} use them only on some "
                "runs or targets, since this manifest does not show their values."
            )

    def _doubts(self) -> Iterator[str]:
        about_nodes: dict[Unknown, list[str]] = defaultdict(list)
        for name, fate in sorted(self._fates.of.items()):
            for kind, detail in fate.unknown.items():
                about_nodes[kind].append(f"{name} ({detail})" if detail else name)
        about_nodes["opaque"] += sorted(
            name for name in self._fates.deleted if name.startswith(("macro.", "operation."))
        )
        yield from (_DOUBTS[kind].format(listed(names, _MOST_NAMED)) for kind, names in about_nodes.items() if names)
        touched = {node.asset for node in (*self._changed, *self._removed)} & {*self._today.values()} | {*self._left}
        if unseen := sorted(asset for asset in touched if not self._snapshot.type(asset)):
            yield f"No log shows {listed(unseen, _MOST_NAMED)}. Mine production's logs, and its manifest for the names."


def _row(asset: str, name: str, change: Change) -> Row:
    fields = {key: value for key, value in change._replace(job=name)._asdict().items() if key != "source"}
    return {"asset": asset, **fields, "code": name}


def _node(change: Row) -> Node:
    return Node(change["asset"], None if change["column"] == STAR else change["column"])
