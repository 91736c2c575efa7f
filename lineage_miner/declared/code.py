"""The SQL that is meant to run: the models of a dbt manifest, and the files in a folder."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lineage_miner.assets.names import AssetName
from lineage_miner.core.dialects import DIALECTS, Dialect, dialect_named
from lineage_miner.core.errors import ConfigError, InputError
from lineage_miner.declared.dbt import Manifest
from lineage_miner.explanation import explained, replayed
from lineage_miner.sources.catalogs import tables_in
from lineage_miner.sources.dbt_catalog import artifact_in
from lineage_miner.sources.files import about
from lineage_miner.sources.lines import text_of

_ADAPTERS = {"sqlserver": "tsql", "synapse": "tsql", "fabric": "tsql"}
_START_BYTES = 65_536
_COMMENTS = re.compile(r"--.*|/\*[\s\S]*?\*/")
_ONE_QUERY = re.compile(r"[\s(]*(?:select|with)\b(?:[^;']|'[^']*')*;?\s*", re.IGNORECASE)
_WRITES = re.compile(r"\b(?:into|update|delete)\s", re.IGNORECASE)


@dataclass(frozen=True)
class Code:
    """One model or file."""

    where: str
    sql: str
    dialect: str
    database: str | None = None
    schema: str | None = None
    owner: str | None = None
    target: str | None = None
    parents: tuple[str, ...] = ()
    """With `target`, what dbt says of a model, whatever its SQL shows."""
    tables: dict[str, list[str]] = field(default_factory=dict)
    """The columns that dbt's catalog.json gives."""
    doubt: str | None = None
    added_columns: tuple[str, ...] = ()
    """Those that the tool which runs it adds to the target, as dbt does to a snapshot."""

    @property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", self.sql.lower()))

    def mentioned_tables(self) -> dict[str, list[str]]:
        words = self.words
        return {name: columns for name, columns in self.tables.items() if AssetName.parse(name).last.lower() in words}

    def lineage(self, tables: dict[str, list[str]], database: str | None) -> tuple[list[dict[str, Any]], list[str]]:
        """The code's edges, and the reasons for which there may be more."""
        found = explained(replayed([self.sql] if self.sql else [], self.dialect, database, self.schema, tables), {})
        edges = found.edges + [{"source": parent, "target": self.target} for parent in self.parents]
        # Columns that are not known are passed over one source at a time, and a missing schema shows in the name.
        gaps = [gap for gap in found.gaps if gap["reason"] not in ("unknown_schema", "unqualified_name")]
        doubts = sorted({f"{gap['reason']} {gap['detail']}".strip() for gap in gaps})
        return edges, list(filter(None, [*doubts, self.doubt]))


def code_in(paths: Iterable[Path], dialect: str | None, database: str | None, schema: str | None) -> Iterator[Code]:
    for path in paths:
        files = sorted(file for file in path.rglob("*") if file.suffix.lower() == ".sql") if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path}: it holds no .sql files. For dbt, name target/manifest.json.")
        for file in files:
            with about(file):
                if file.suffix.lower() == ".json" or is_manifest(file):
                    yield from models(file, manifest_in(file), dialect)
                elif dialect is None:
                    raise ConfigError(f"{file}: give the dialect of SQL files with --dialect.")
                else:
                    yield _script(file, text_of(file.read_bytes()), dialect, database, schema)


def _script(file: Path, text: str, dialect: str, database: str | None, schema: str | None) -> Code:
    """The code of one file. One that holds only a query defines the view that it is named after."""
    bare = _COMMENTS.sub(" ", text)
    if re.search(r"\{\{|\{%", re.sub(r"'[^'\n]*'", "", bare)):
        return Code(str(file), "", dialect, doubt="it is a template; render it first")
    if _ONE_QUERY.fullmatch(bare) and not _WRITES.search(bare):
        text = f"create view {file.stem} as\n{text}"
    return Code(str(file), text, dialect, database, schema)


def is_manifest(file: Path) -> bool:
    """Whether a file starts as a dbt manifest does, whatever its name."""
    with suppress(OSError), file.open("rb") as stream:
        return artifact_in(text_of(stream.read(_START_BYTES))) == "manifest"
    return False


def manifest_in(file: Path) -> Manifest:
    text = text_of(file.read_bytes())
    if artifact_in(text) != "manifest":
        raise InputError("this is no dbt manifest. Name target/manifest.json, which `dbt compile` writes.")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise InputError("it is not valid JSON. Run `dbt compile` again.") from None
    return Manifest(file, document)


def dialect_of(manifest: Manifest, given: str | None) -> Dialect:
    adapter = str(manifest.metadata.get("adapter_type"))
    return dialect_named(given) if given else DIALECTS.get(_ADAPTERS.get(adapter, adapter), DIALECTS["ansi"])


def models(file: Path, manifest: Manifest, dialect: str | None) -> Iterator[Code]:
    rules = dialect_of(manifest, dialect)
    catalog = file.with_name("catalog.json")
    tables = tables_in(catalog.read_bytes(), rules, None) if catalog.is_file() else {}
    for name, node in manifest.nodes.items():
        if node.resource_type in ("model", "snapshot") and node.relation:
            yield Code(
                name,
                f"create table {node.relation_name} as\n{node.sql}" if node.sql and node.relation_name else "",
                rules.name,
                node.database,
                node.schema,
                manifest.owner(node),
                node.relation,
                tuple(manifest.parents(node)),
                tables,
                None if node.sql else "it has no compiled SQL, so only its `ref` and `source` are known",
                node.added_columns,
            )
