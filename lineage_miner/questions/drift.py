"""`drift`: where the lineage of code and that of the logs disagree. Names match in any letter case."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypedDict

from lineage_miner.core.dialects import dialect_named
from lineage_miner.core.model import DECLARED, SQL_CODE, STAR
from lineage_miner.declared.code import Code, code_in, dialect_of, is_manifest, manifest_in, models
from lineage_miner.declared.dbt_nodes import Project, respelt
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.graph.edges import is_standing
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Row
from lineage_miner.questions.production import DBT_JOBS, Production
from lineage_miner.sources.files import about

AGREES = "agrees"


class Drift(TypedDict):
    status: str
    """`not_observed`, `not_designed`, `not_understood` or `agrees`."""
    source: str | None
    source_column: str | None
    target: str | None
    target_column: str | None
    code: str
    owner: str | None
    job: str | None
    detail: str | None


class _End(NamedTuple):
    source: str
    source_column: str | None = None
    target_column: str | None = None

    @property
    def lowered(self) -> tuple[str, ...]:
        return tuple((part or "").lower() for part in self)


@dataclass
class _Inputs:
    """What feeds one asset, each with the code or the job that says so."""

    edges: dict[tuple[str, ...], tuple[_End, str]] = field(default_factory=dict)
    unclear: set[str] = field(default_factory=set)
    """The sources of which some columns are not known."""
    detailed: set[str] = field(default_factory=set)
    """Those of which some are."""

    def add(self, edge: Row, by: str) -> None:
        end = _End(edge["source"], edge.get("source_column"), edge.get("target_column"))
        if end.source_column:
            self.detailed.add(end.source.lower())
        if STAR in end or edge.get("how") == "unplaced":
            self.unclear.add(end.source.lower())
        elif edge.get("kind", "direct") == "direct":
            self.edges.setdefault(end.lowered, (end, by))

    def has_columns_of(self, source: str) -> bool:
        return source in self.detailed and source not in self.unclear


def code_in_production(
    snapshot: Snapshot, paths: Iterable[Path], dialect: str | None, database: str | None, schema: str | None
) -> Iterator[Code]:
    """The code in some files. A manifest's is as it would be in production, whatever target it was compiled for."""
    for path in paths:
        if is_manifest(path):
            yield from _models(snapshot, path, dialect)
        else:
            yield from code_in([path], dialect, database, schema)


def _models(snapshot: Snapshot, file: Path, dialect: str | None) -> Iterator[Code]:
    with about(file):
        manifest = manifest_in(file)
        codes = list(models(file, manifest, dialect))
    project = Project(manifest, dialect_of(manifest, dialect), None, as_run=True)
    production = Production(snapshot, project)
    assets = {name: asset for name in project.rows if (asset := production.asset_of(name))}
    relations = {name: respelt(project.rows[name].relation, asset) for name, asset in assets.items()}
    for code in codes:
        name, sql = code.where, project.sql(code.where, relations).whole if code.sql else None
        yield replace(
            code,
            sql=f"create table {relations[name]} as\n{sql}" if sql else "",
            target=assets[name],
            parents=tuple(assets[parent] for parent in project.rows[name].parents if parent in assets),
        )
    for name, asset in production.assets.items():  # so that what a deleted model still builds is not designed
        if name not in project.rows and name.startswith(DBT_JOBS) and asset not in assets.values():
            yield Code(name, "", project.dialect.name, target=asset)


def drift(snapshot: Snapshot, code: Iterable[Code]) -> list[Drift]:
    """Every edge into an asset that the code writes, from either side."""
    observed: dict[str, _Inputs] = defaultdict(_Inputs)
    for edge in (*snapshot.edges(), *snapshot.edges(columns=True)):
        is_observed = edge["method"] not in (SQL_CODE, DECLARED) and not is_standing(
            edge, snapshot.type(edge["target"])
        )
        if edge["source"] != edge["target"] and is_observed:
            observed[edge["target"].lower()].add(edge, edge["job"])
    known = KnownAssets(snapshot.store, snapshot.moment)
    designed: dict[str, _Inputs] = defaultdict(_Inputs)
    writers: dict[str, tuple[str, Code]] = {}
    doubted, rows = set(), []
    for each in code:
        edges, doubts = _designed(each, known)
        rows += [
            Drift(
                status="not_understood",
                source=None,
                source_column=None,
                target=each.target,
                target_column=None,
                code=each.where,
                owner=each.owner,
                job=None,
                detail=doubt,
            )
            for doubt in doubts
        ]
        if each.target and not (edges or doubts or each.sql):
            writers[each.target.lower()] = each.target, each
        for edge in edges:
            designed[edge["target"].lower()].add(edge, each.where)
            writers.setdefault(edge["target"].lower(), (edge["target"], each))
            doubted.update([edge["target"].lower()] if doubts else [])
    for key, (target, writer) in sorted(writers.items()):
        rows += _compared(target, writer, designed[key], observed[key], is_whole=key not in doubted)
    return rows


def _compared(target: str, writer: Code, designed: _Inputs, observed: _Inputs, *, is_whole: bool) -> Iterator[Drift]:
    for key in sorted(designed.edges.keys() | observed.edges.keys()):
        meant, seen = designed.edges.get(key), observed.edges.get(key)
        if key[1] and not (meant and seen) and not all(side.has_columns_of(key[0]) for side in (designed, observed)):
            continue  # one side cannot tell, or the edge between the tables says it all
        if meant or (is_whole and key[2] not in writer.added_columns):
            source, column, into = (seen or meant or observed.edges[key])[0]
            status = "not_designed" if not meant else AGREES if seen else "not_observed"
            detail = None if observed.edges else "the logs show nothing writing it"
            where = meant[1] if meant else writer.where
            yield Drift(
                status=status,
                source=source,
                source_column=column,
                target=target,
                target_column=into,
                code=where,
                owner=writer.owner,
                job=seen[1] if seen else None,
                detail=detail,
            )


def _designed(code: Code, known: KnownAssets) -> tuple[list[Row], list[str]]:
    """The edges that some code gives, and the reasons for which there may be more."""
    edges, doubts = code.lineage(*known.setting_of(code))
    engine = dialect_named(code.dialect).engine
    named = [edge | {end: known.find(edge[end], engine) or edge[end] for end in ("source", "target")} for edge in edges]
    return [edge for edge in _bridged(named, known) if edge["source"] != edge["target"]], doubts


def _bridged(edges: list[Row], known: KnownAssets) -> list[Row]:
    """The edges around scratch tables, as the store has them. Scratch is filled and read, and no log shows it."""
    between = {edge["target"] for edge in edges} & {edge["source"] for edge in edges}
    for scratch in sorted(name for name in between if not known.find(name)):
        inner, outer = ([edge for edge in edges if edge[end] == scratch] for end in ("target", "source"))
        edges = [edge for edge in edges if scratch not in (edge["source"], edge["target"])] + [
            second | {key: first.get(key) for key in ("source", "source_column")}
            for first in inner
            for second in outer
            if first.get("kind") != "indirect" and first.get("target_column") == second.get("source_column")
            if scratch not in (first["source"], second["target"])
        ]
    return edges
