"""What the files of code and declarations that are given to `mine` say."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path

from lineage_miner.config import Source
from lineage_miner.core.dialects import dialect_named
from lineage_miner.core.model import SQL_CODE
from lineage_miner.core.secret_key import Key
from lineage_miner.declared.code import Code, code_in, dialect_of, manifest_in, models
from lineage_miner.declared.dbt import Manifest
from lineage_miner.declared.dbt_nodes import Project
from lineage_miner.declared.manual import FOR_TARGET, DeclaredLineage, manual_lineage
from lineage_miner.sources.files import about
from lineage_miner.store.tables import DescriptionRow, DesignedEdgeRow, DesignGapRow

_OF_AN_EDGE = ("source_column", "target_column", "kind", "how", "masked", "expression")


def declared_lineage_in(paths: Collection[str], source: Source, key: Key | None = None) -> Iterator[DeclaredLineage]:
    """What each file says. `key` is for the digests of a dbt project's literals."""
    for path in map(Path, paths):
        if path.suffix.lower() in (".yaml", ".yml"):
            yield manual_lineage(path)
        elif path.suffix.lower() == ".sql":
            [code] = code_in([path], source.dialect, source.database, source.schema)
            yield _with_code(DeclaredLineage(str(path), str(path)), code, source)
        else:
            yield _of_manifest(path, source, key)


def _with_code(lineage: DeclaredLineage, code: Code, source: Source) -> DeclaredLineage:
    edges, doubts = code.lineage(code.mentioned_tables(), code.database)
    system, job = source.system or dialect_named(code.dialect).engine, Path(code.where).name
    rows = {}
    for edge in edges[::-1]:  # the SQL's spelling comes before dbt's
        row = DesignedEdgeRow(edge["source"], edge["target"], SQL_CODE, job, owner=code.owner, system=system)
        row = row._replace(**{key: edge[key] for key in _OF_AN_EDGE if key in edge})
        rows[row._replace(source=row.source.lower(), target=row.target.lower())] = row
    lineage.designed_edges += rows.values()
    lineage.design_gaps += (DesignGapRow("code_not_understood", f"{job}: {doubt}") for doubt in doubts)
    return lineage


def _of_manifest(path: Path, source: Source, key: Key | None) -> DeclaredLineage:
    with about(path):
        manifest = manifest_in(path)
        codes = list(models(path, manifest, source.dialect))
    project = manifest.project
    origin = f"dbt project {project} {source.system or ''}".strip() if project else str(path)
    origin += FOR_TARGET + manifest.target if project else ""
    lineage = DeclaredLineage(str(path), origin, str(manifest.metadata.get("generated_at")))
    lineage.dialect = codes[0].dialect if codes else None
    lineage.dbt_nodes = Project(manifest, dialect_of(manifest, source.dialect), key).to_store()
    for code in codes:
        _with_code(lineage, code, source)
    system = source.system or (dialect_named(codes[0].dialect).engine if codes else None)
    for name, node in manifest.nodes.items():
        if node.resource_type == "exposure":
            edge = DesignedEdgeRow("", name, SQL_CODE, name, owner=manifest.owner(node), system=system)
            lineage.designed_edges += (edge._replace(source=parent) for parent in manifest.parents(node))
    lineage.descriptions += (row._replace(system=system) for row in _descriptions(manifest))
    return lineage


def _descriptions(manifest: Manifest) -> Iterator[DescriptionRow]:
    for name, node in manifest.nodes.items():
        if asset := name if node.resource_type == "exposure" else node.relation:
            is_view = node.settings.get("materialized") == "view"
            kind = node.type or ("view" if is_view else "table")
            for column, said in ((None, node), *node.columns.items()):
                owner, words = manifest.owner(node), said.description or None
                yield DescriptionRow(asset, column, kind, owner, words, [], said.all_tags, said.sensitivity)
