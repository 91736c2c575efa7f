"""A dbt manifest: its nodes, and the consumers and assets that they declare."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from pydantic import TypeAdapter, ValidationError

from lineage_miner.assets.matching import escaped
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import asset_name
from lineage_miner.core.yaml import to_date
from lineage_miner.declared.declarations import Asset, Consumer, Declarations, DeclaredRead, Match

BUILT = ("model", "snapshot", "seed")
OF_A_SNAPSHOT = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted")
_Section = TypeVar("_Section")
_META_KEY = "lineage_miner"
_UUID = r"([0-9a-f]{8}-[0-9a-f-]{27})"
_ROOT = r"^(?:\w+://)?[^/]+"
# A path that other products have too counts only at the root of a server, or after the product's name.
_LABELS_IN_URLS = {
    "superset.dashboard": r"/superset/dashboard/(\d+)",
    "superset.chart": r"[?&]slice_id=(\d+)",
    "lightdash.dashboard": rf"/projects/[^/]+/dashboards/{_UUID}",
    "lightdash.chart": rf"/projects/[^/]+/saved/{_UUID}",
    "metabase.dashboard": rf"(?:{_ROOT}|metabase.*)/dashboard/(\d+)(?:$|[-/?#])",
    "metabase.card": rf"(?:{_ROOT}|metabase.*)/(?:card|question)/(\d+)(?:$|[-/?#])",
    "mode.report": r"/reports/([0-9a-f]{12})\b",
    "hex.project": rf"\bhex\b(?:.*/app)?/{_UUID}",
    "sigma.workbook": r"/workbook/(?:[^/?#]*-)?(\w{20,24})(?:$|[/?#])",
    "looker_studio.report": rf"/reporting/{_UUID}",
    "grafana.dashboard": rf"(?:{_ROOT}|grafana.*|(?=.*[?&]orgId=))/d/([\w-]+)",
}


class _Labels(msgspec.Struct):
    meta: dict[str, Any] | None = None
    tags: str | list[str] | None = None


class _Checksum(msgspec.Struct):
    checksum: str = ""


class _Cte(msgspec.Struct):
    sql: str | None = None


class _Deferred(msgspec.Struct):
    relation_name: str | None = None


class Macro(msgspec.Struct):
    name: str = ""
    package_name: str = ""
    macro_sql: str = ""


class _Owner(msgspec.Struct):
    email: str | list[str] | None = None
    name: str | None = None


class _Parents(msgspec.Struct):
    nodes: list[str] = []


class Node(msgspec.Struct):
    """A model, source, exposure, metric, group or column."""

    name: str = ""
    resource_type: str = ""
    type: str | None = None
    description: str | None = None
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    relation_name: str | None = None
    language: str | None = None
    compiled_code: str | None = None
    compiled_sql: str | None = None
    raw_code: str | None = None
    raw_sql: str | None = None
    extra_ctes: list[_Cte] = []
    defer_relation: _Deferred | None = None
    file_checksum: _Checksum | None = msgspec.field(default=None, name="checksum")
    version: str | float | int | None = None
    column_name: str | None = None
    attached_node: str | None = None
    config: dict[str, Any] | None = None
    unrendered_config: dict[str, Any] = {}
    unrendered_database: str | None = None
    unrendered_schema: str | None = None
    depends_on: _Parents | None = None
    columns: dict[str, Node] = {}
    meta: dict[str, Any] | None = None
    source_meta: dict[str, Any] | None = None
    tags: list[str] | None = None
    group: str | None = None
    owner: _Owner | None = None
    deprecation_date: str | None = None
    url: str | None = None

    def __post_init__(self) -> None:
        msgspec.convert(self.settings, _Labels)

    @property
    def settings(self) -> dict[str, Any]:
        return self.config or {}

    @property
    def parents(self) -> list[str]:
        return self.depends_on.nodes if self.depends_on else []

    def with_parents(self, parents: list[str]) -> Node:
        return msgspec.structs.replace(self, depends_on=_Parents(parents))

    @property
    def code(self) -> str:
        """Its template."""
        return self.raw_code or self.raw_sql or ""

    @property
    def checksum(self) -> str:
        """Of a seed's file, whose rows the manifest does not have."""
        return self.file_checksum.checksum if self.file_checksum and self.resource_type == "seed" else ""

    @property
    def added_columns(self) -> tuple[str, ...]:
        """Those that dbt adds to what a snapshot selects."""
        names = self.settings.get("snapshot_meta_column_names")
        renamed = (names.get(each) if isinstance(names, dict) else None for each in OF_A_SNAPSHOT)
        return (*OF_A_SNAPSHOT, *(str(each).lower() for each in renamed if each)) * (self.resource_type == "snapshot")

    @property
    def all_meta(self) -> dict[str, Any]:
        configured: dict[str, Any] = self.settings.get("meta") or {}
        return (self.source_meta or {}) | (self.meta or {}) | configured

    @property
    def all_tags(self) -> list[str]:
        configured = self.settings.get("tags") or []
        return list(dict.fromkeys([*(self.tags or ()), *([configured] if isinstance(configured, str) else configured)]))

    def disinherit_columns(self) -> None:
        """Take from each column the copy of this node's tags and meta that dbt Fusion gives it."""
        tags, meta = self.all_tags, self.all_meta
        for column in self.columns.values():
            column.tags, column.meta, column.config = column.all_tags, column.all_meta, None
            if set(tags) <= set(column.tags):
                column.tags = [tag for tag in column.tags if tag not in tags]
            if meta.items() <= column.meta.items():
                column.meta = {key: value for key, value in column.meta.items() if key not in meta}

    @property
    def relation(self) -> str | None:
        is_ephemeral = self.settings.get("materialized") == "ephemeral"
        if self.resource_type not in (*BUILT, "source") or is_ephemeral:
            return None
        return asset_name(self.database, self.schema, self.alias or self.identifier or self.name)

    @property
    def sql(self) -> str | None:
        return (self.compiled_code or self.compiled_sql) if self.language in (None, "sql") else None

    @property
    def sensitivity(self) -> str | None:
        meta = self.all_meta
        said = meta.get("sensitivity")
        labels = [label for label in (said if isinstance(said, list) else [said]) if isinstance(label, str)]
        is_marked = True in (meta.get("contains_pii"), meta.get("pii")) or "pii" in map(str.lower, self.all_tags)
        return ", ".join(dict.fromkeys(labels + ["pii"] * is_marked)) or None


_Disabled = dict[str, list[Node]]


class Manifest:
    def __init__(self, path: Path, document: dict[str, Any]) -> None:
        if "/dbt/manifest/" not in str(document["metadata"]):
            raise ConfigError(f"{path} is no dbt manifest. Name target/manifest.json, which `dbt parse` writes.")
        self.metadata: dict[str, Any] = document["metadata"]
        self.nodes: dict[str, Node] = {}
        for section in ("nodes", "sources", "exposures", "metrics", "semantic_models", "saved_queries", "groups"):
            self.nodes |= _section(path, document, section, dict[str, Node])
        self.disabled = {name: all_ for name, all_ in _section(path, document, "disabled", _Disabled).items() if all_}
        self.macros = _section(path, document, "macros", dict[str, Macro])
        if not str(self.metadata.get("dbt_version") or "1.").startswith(("0.", "1.")):
            for node in self.nodes.values():
                node.disinherit_columns()
        self._groups = {node.name: node for node in self.nodes.values() if node.resource_type == "group"}

    @property
    def project(self) -> str | None:
        return self.metadata.get("project_name") or self.metadata.get("project_id")

    @property
    def target(self) -> str:
        """The database and schema of the dbt target that it was made for, as its models show them."""
        models = [(node, node.settings) for node in self.nodes.values() if node.resource_type == "model"]
        databases = (node.database for node, own in models if node.database != own.get("database"))
        # By default, a model's own schema is appended to the target's.
        schemas = (
            node.schema.removesuffix(f"_{own.get('schema')}")
            for node, own in models
            if node.schema and node.schema != own.get("schema")
        )
        return asset_name(_commonest(databases), _commonest(schemas)).lower()

    def parents(self, node: Node) -> list[str]:
        """The tables that a node reads, also through ephemeral models and metrics."""
        return sorted({str(self.nodes[name].relation) for name in self.parent_nodes(node)})

    def parent_nodes(self, node: Node) -> set[str]:
        """The nodes of those tables."""
        found, seen, waiting = set(), set(), [node]
        while waiting:
            for name in waiting.pop().parents:
                if name in self.nodes and name not in seen:
                    seen.add(name)
                    if self.nodes[name].relation:
                        found.add(name)
                    else:
                        waiting.append(self.nodes[name])
        return found

    def owner(self, node: Node) -> str | None:
        return _own_owner(node) or _own_owner(self._groups.get(node.group or "", Node()))


def _section(path: Path, document: dict[str, Any], name: str, kind: type[_Section]) -> _Section:
    section = document.get(name)
    try:  # dbt before 1.0 has a list of what is disabled
        return msgspec.convert({} if name == "disabled" and isinstance(section, list) else section or {}, kind)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ConfigError(f"{path}, {name}: not as dbt writes it: {error}. Run `dbt parse` again.") from None


def _commonest(names: Iterable[str | None]) -> str | None:
    return next((name for name, _ in Counter(sorted(filter(None, names))).most_common(1)), None)


def _own_owner(node: Node) -> str | None:
    if node.owner is None:
        return owner if isinstance(owner := node.all_meta.get("owner"), str) else None
    email = next(iter(node.owner.email), None) if isinstance(node.owner.email, list) else node.owner.email
    return email or node.owner.name


def from_manifest(path: Path, document: dict[str, Any]) -> Declarations:
    """What a manifest declares: each model its parents, and each exposure what it depends on."""
    manifest = Manifest(path, document)
    consumers, described, unbound = [], [], []
    for name, node in manifest.nodes.items():
        where = f"{path}, {name}"
        if node.relation:
            described.append(_described(node, escaped(node.relation), manifest.owner(node), where))
        match = _binding(node, where) if node.resource_type == "exposure" else _runner(name, node)
        if match:
            consumer = Consumer(name, manifest.owner(node), match=match)
            consumer.reads = tuple(DeclaredRead(escaped(parent)) for parent in manifest.parents(node))
            for entry in (consumer, *consumer.reads):
                entry.where = where
            consumers.append(consumer)
        elif node.resource_type == "exposure":
            unbound.append(name)
    declarations = Declarations(tuple(consumers))
    declarations.described = tuple(described)
    if unbound:
        declarations.notes = (
            f"{path}: exposures that cannot be recognised in the logs declare nothing ({len(unbound)}, such as "
            f"{unbound[0]}). Give each `meta: {{{_META_KEY}: {{match: ...}}}}`.",
        )
    return declarations


def _runner(name: str, node: Node) -> Match | None:
    """The `match` for a node's statements, which are named after their table where dbt's comment is off."""
    if node.resource_type == "operation":
        return Match(consumer=(escaped(name),))
    relation = node.relation if node.resource_type in BUILT else None
    return Match(consumer=(escaped(name), escaped(relation))) if relation else None


def _binding(exposure: Node, where: str) -> Match | None:
    if (given := exposure.all_meta.get(_META_KEY)) is not None:
        try:
            match = TypeAdapter(dict[str, Match]).validate_python(given).get("match", Match())
        except ValidationError:
            match = Match()
        if match == Match():
            raise ConfigError(f"{where}: `meta.{_META_KEY}` must hold a `match`, as in {{match: {{account: BI_SVC}}}}.")
        return match
    for label, pattern in _LABELS_IN_URLS.items():
        if found := re.search(pattern, exposure.url or ""):
            return Match(labels={label: (found[1],)})
    return None


def _described(node: Node, relation: str, owner: str | None, where: str) -> Asset:
    columns = {escaped(name): label for name, column in node.columns.items() if (label := column.sensitivity)}
    try:
        deprecated = to_date(node.deprecation_date) if node.deprecation_date else None
    except ConfigError as error:
        raise ConfigError(f"{where}, deprecation_date: {error}") from None
    return Asset(relation, owner, node.sensitivity, columns, deprecated)
