"""What production has of a dbt project: the manifest to compare another with, and the assets that its nodes are."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from lineage_miner.assets.names import AssetName
from lineage_miner.core.model import asset_name
from lineage_miner.declared.dbt import BUILT
from lineage_miner.declared.dbt_nodes import VARYING, Project, respelt
from lineage_miner.declared.manual import FOR_TARGET
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.graph.edges import grouped, valid_at
from lineage_miner.graph.literals import literals_of
from lineage_miner.graph.runs import FILLING
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Row
from lineage_miner.parse.sql.text.lexer import closing, find, render, tokenize
from lineage_miner.store.selections import Among, during
from lineage_miner.store.tables import DbtNodeRow

DBT_JOBS = tuple(f"{kind}." for kind in (*BUILT, "test"))
_STILL_BUILT = timedelta(8)
"""A model that no manifest has is taken to be in production if it ran so shortly before the project's last run."""


class Base(NamedTuple):
    """The nodes that a manifest is held against."""

    rows: Mapping[str, DbtNodeRow]
    in_full: Callable[[str], DbtNodeRow]
    name: str
    digests: Callable[[str], tuple[str | None, str | None]] = lambda _: (None, None)
    """A row's `compiled` and `incremental`, without the cost of the rest."""
    is_logged: bool = False
    """Whether it is made up from the logs, which have the SQL that ran and no templates or settings."""


class Production:
    def __init__(self, snapshot: Snapshot, project: Project, given: Project | None = None) -> None:
        """`given` is an earlier manifest that the user has named."""
        self._snapshot, self._project, self._given = snapshot, project, given
        self._known = KnownAssets(snapshot.store, snapshot.moment)
        self._packages = {name.split(".")[1] for name in project.nodes if "." in name} | {project.manifest.project}

    def is_own(self, node: str) -> bool:
        """Whether the id of a dbt node is of this project or one of its packages."""
        return "".join(node.split(".")[1:2]) in self._packages

    def may_have(self, node: str, asset: str) -> bool:
        """Whether production may build a node that the base lacks. With no comments, its logs name no nodes."""
        if self.base.is_logged:
            return not self._logged or bool(self._known.meanings(AssetName.parse(asset).last))
        return node in self._logged and self._logged[node]["target"] == asset and node not in self.base.rows

    def _asset(self, name: str) -> str:
        return self._known.find(name, self._project.dialect.engine) or name

    @cached_property
    def _runs(self) -> list[Row]:
        """For each of the project's jobs, the assets that it has built, with how often and when last."""
        store, where = self._snapshot.store, [Among("action", FILLING), *during(None, self._snapshot.moment)]
        jobs = [job for job in store.totals("edges", ["job"], {})["job"].to_pylist() if job.startswith(DBT_JOBS)]
        own = {*filter(self.is_own, jobs), *self._project.nodes}
        days = store.totals("runs", ["job", "target", "day"], {}, [Among("job", own), *where])
        runs = days.group_by(["job", "target"]).aggregate([("day", "count"), ("day", "max")]).to_pylist()
        return [run for run in runs if run["target"] not in self._snapshot.absent]

    @cached_property
    def _uses(self) -> Counter[str]:
        """How much each asset is in use. Production's are built day after day, and more than dbt reads them."""
        readers = self._snapshot.store.totals("consumers", ["consumer", "asset"], {}).to_pylist()
        uses = Counter(row["asset"] for row in readers if not row["consumer"].startswith(DBT_JOBS))
        uses = Counter({asset: count * _STILL_BUILT.days for asset, count in uses.items()})
        for run in self._runs:
            uses[run["target"]] += run["day_count"]
        return uses

    @cached_property
    def _logged(self) -> dict[str, Row]:
        """For each job, the asset that is most in use of those that it still builds."""
        last = {job: max(run["day_max"] for run in own) for job, own in grouped(self._runs, "job").items()}
        runs = (run for run in self._runs if run["day_max"] >= last[run["job"]] - _STILL_BUILT)
        return {run["job"]: run for run in sorted(runs, key=lambda run: (self._uses[run["target"]], run["target"]))}

    def _use_of(self, rows: Mapping[str, DbtNodeRow]) -> int:
        return sum(self._uses[self._asset(row.asset)] for row in rows.values() if row.asset and row.kind in BUILT)

    def _is_production(self, rows: Mapping[str, DbtNodeRow]) -> bool:
        return 2 * self._use_of(rows) >= sum(
            self._uses[run["target"]] for job, run in self._logged.items() if job in rows
        )

    @cached_property
    def _mined(self) -> dict[str, DbtNodeRow]:
        """The last mined manifest of the target that is most in use."""
        store, project = self._snapshot.store, self._project.manifest.project
        origins = store.totals("dbt_nodes", ["origin"], {})["origin"].to_pylist()
        own = [each for each in origins if not project or re.match(rf"dbt project {re.escape(project)}[ ,]", each)]
        stored = valid_at(store.select("dbt_nodes", where=[Among("origin", own)]), self._snapshot.moment)
        manifests = [
            {row["node"]: DbtNodeRow(**row) for row in rows}
            for rows in grouped(stored.to_pylist(), "origin").values()
            if project or any(row["node"] in self._project.nodes for row in rows)
        ]
        ranked = sorted(manifests, key=lambda rows: (self._use_of(rows), max(r.valid_from or 0 for r in rows.values())))
        return ranked[-1] if ranked and self._is_production(ranked[-1]) else {}

    @cached_property
    def base(self) -> Base:
        if self._given:
            return Base(
                self._given.rows, self._given.in_full, "the manifest given as the base", self._given.compiled_digests
            )
        if not self._mined:
            return Base(dict(self._rows_in_the_logs()), self._as_it_ran, "the logs", is_logged=True)
        target = next(iter(self._mined.values())).origin.partition(FOR_TARGET)[2]
        rows, name = self._mined, "the last mined manifest" + f" for {target}" * bool(target)
        return Base(rows, rows.__getitem__, name, lambda node: (rows[node].compiled, rows[node].incremental))

    @cached_property
    def assets(self) -> dict[str, str]:
        """The asset that each node of the base is in production."""
        own = {name: self._asset(row.asset) for name, row in self.base.rows.items() if row.asset}
        if not self._given or (self._use_of(self._given.rows) and self._is_production(self._given.rows)):
            return own
        logged = {job: run["target"] for job, run in self._logged.items()}
        mined = {name: self._asset(row.asset) for name, row in self._mined.items() if row.asset}
        return {name: mined.get(name) or logged.get(name) or self._by_its_end(asset) for name, asset in own.items()}

    def _by_its_end(self, asset: str) -> str:
        """The one logged asset whose name ends as this one does, where nothing else tells production's name."""
        parts = AssetName.parse(asset).parts
        return next(filter(None, (self._known.find(asset_name(*parts[n:])) for n in range(len(parts)))), asset)

    def asset_of(self, name: str) -> str | None:
        """The asset that a node of the project would be, if it were built in production."""
        row, old = self._project.rows[name], self.base.rows.get(name)
        if old and old.place == row.place and row.asset and name in self.assets:
            return self.assets[name]
        if not row.asset or row.kind == "source":
            return row.asset and self._asset(row.asset)
        database, schema, alias = row.place.split("/", 2)
        own, homes = AssetName.parse(row.asset), self._homes
        if not homes:
            return self._asset(row.asset)
        # A schema that no model has yet is named as another is: with a prefix, or as it is set.
        (_, custom), (*above, usual) = max(homes.items(), key=lambda home: (home[0][0] == database, home[0][1] != ""))
        lead = usual.removesuffix(custom) if custom else f"{usual}_" * (own.parts[-2:-1] != (schema,))
        home = homes.get((database, schema)) or (*above, (lead + schema).removesuffix("_") or own.parts[-2])
        home = (database, home[-1]) if database and not database.startswith(VARYING) and home[:-1] else home
        return self._asset(asset_name(*home, own.last if alias.startswith(VARYING) else alias))

    @cached_property
    def _homes(self) -> dict[tuple[str, str], tuple[str, ...]]:
        """For each database and schema that the project sets, where production builds such nodes.

        There are none if the manifest is itself for production.
        """
        rows = self._project.rows
        kept = [name for name, row in rows.items() if row.kind in BUILT and row.asset and name in self.assets]
        kept = [name for name in sorted(kept) if self.base.rows[name].place == rows[name].place]
        if all(self._asset(str(rows[name].asset)) == self.assets[name] for name in kept):
            return {}
        places = ((rows[name].place.split("/", 2), AssetName.parse(self.assets[name]).parts) for name in kept)
        return {(database, schema): parts[:-1] for (database, schema, _), parts in places if len(parts) > 1}

    def _rows_in_the_logs(self) -> Iterator[tuple[str, DbtNodeRow]]:
        latest = max((run["day_max"] for run in self._logged.values()), default=None)
        for name, run in self._logged.items():
            if name not in self._project.nodes and latest - run["day_max"] <= _STILL_BUILT:
                yield (
                    name,
                    DbtNodeRow(name, name.partition(".")[0], None, run["target"], run["target"], name, [], "", False),
                )
        for name, row in self._project.rows.items():
            asset = self._logged[name]["target"] if name in self._logged else row.asset and self._asset(row.asset)
            if not asset or (row.kind in BUILT and not self._snapshot.type(asset)):
                yield from [(name, row)] * (row.kind not in BUILT)
            else:
                place = row.place if asset.lower().endswith(f".{AssetName.parse(row.asset or '').last.lower()}") else ""
                checksum = row.checksum * (row.kind == "source")
                relation = respelt(row.relation, asset)
                yield name, row._replace(asset=asset, relation=relation, place=place, checksum=checksum)

    @cached_property
    def _last_queries(self) -> dict[str, tuple[str, str | None]]:
        """The query with which each model was last built, and its digests."""
        models = {asset: name for name, asset in self.assets.items() if name.startswith("model.")}
        found = {}
        for asset, literals in literals_of(self._snapshot.store, models, self._snapshot.moment).items():
            for statement in next((run.statements for run in reversed(literals.runs) if run.job), ()):
                tokens = tokenize(statement.shape, statement.dialect)
                if tokens[0].key == "create" and (start := find(tokens, "as")) is not None:
                    is_bracketed = tokens[start + 1].key == "("
                    query = tokens[start + 2 : closing(tokens, start + 1)] if is_bracketed else tokens[start + 1 :]
                    found[models[asset]] = render(query), statement.digests
        return found

    def _as_it_ran(self, name: str) -> DbtNodeRow:
        text, digests = self._last_queries.get(name, (None, None))
        is_plain = name in self._project.nodes and not self._project.template(name)
        return self.base.rows[name]._replace(text=text, stable_text=text if is_plain else None, digests=digests)
