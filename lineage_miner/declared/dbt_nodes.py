"""A dbt project's nodes in the form in which two manifests are compared, whatever targets they were compiled for."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from hashlib import blake2b
from itertools import chain
from typing import Any, NamedTuple

from lineage_miner.assets.names import AssetName
from lineage_miner.core.dialects import Dialect
from lineage_miner.core.model import NotUnderstoodError, asset_name
from lineage_miner.core.secret_key import Key
from lineage_miner.declared.dbt import BUILT, Manifest, Node
from lineage_miner.declared.jinja import Macros, Split, Template
from lineage_miner.parse.digests import Digested, digested
from lineage_miner.parse.sql.sandbox import SANDBOX
from lineage_miner.parse.sql.text.lexer import tokenize
from lineage_miner.store.tables import DbtNodeRow

DATA_SETTINGS = frozenset(
    "unique_key incremental_strategy incremental_predicates predicates merge_update_columns merge_exclude_columns "
    "strategy updated_at check_cols invalidate_hard_deletes hard_deletes snapshot_meta_column_names "
    "dbt_valid_to_current column_types delimiter quote_columns begin batch_size lookback partition_by".split()
)
"""Those that decide what an incremental model, a snapshot or a seed holds."""
OPAQUE_SETTINGS = frozenset(("pre-hook", "post-hook", "sql_header", "grants", "enabled"))
"""Those whose effect on readers cannot be worked out. `enabled` counts only where it depends on the target."""
VARYING = "varying"
_PLACE = ("database", "schema", "alias", "target_database", "target_schema")
_OF_THE_WHOLE_PROJECT = re.compile(r"(?:\w+__)?generate_(?:schema|alias|database)_name|materialization_\w+|ref|source")
_CTE = "__dbt__cte__"
_PART = r'(?:"[^"]*"|`[^`]*`|\[[^\]]*\]|[\w$-]+)'
_ARGUMENT = r"\s*=(.*?)(?=,\s*\w+\s*=(?!=)|$)"
_CONFIG = re.compile(r"\bconfig\s*\((.*?)\)\s*-?\}\}", re.DOTALL)


class Sql(NamedTuple):
    """A node's query as it was compiled, and the same without what varies. Either may not be known."""

    whole: str | None
    stable: str | None
    incremental: str = ""


class Project:
    """The nodes of one manifest. `rows` has only what is quick to work out, and `in_full` has the rest."""

    def __init__(self, manifest: Manifest, dialect: Dialect, key: Key | None, *, as_run: bool = False) -> None:
        """With `as_run`, an ephemeral model is no node, and stays in the queries that use it."""
        self._as_run = as_run
        self.manifest, self.dialect, self.key = manifest, dialect, key
        own = ("dbt", f"dbt_{manifest.metadata.get('adapter_type')}")
        added = [macro for macro in manifest.macros.values() if macro.package_name not in own]
        self.macros = Macros(((macro.name, macro.macro_sql) for macro in added), dialect)
        built_in = {macro.name for macro in manifest.macros.values() if macro.package_name in own}
        kinds = (*BUILT, "source", "test", "operation")
        self.nodes = {
            name: node
            for name, node in (*manifest.nodes.items(), *self._enabled_elsewhere())
            if node.resource_type in kinds and not (as_run and node.resource_type == "model" and not node.relation)
        }
        self.nodes |= {
            f"macro.{macro.package_name}.{macro.name}": Node(macro.name, "macro", raw_code=macro.macro_sql)
            for macro in added
            if macro.package_name == manifest.project
            and (macro.name in built_in or _OF_THE_WHOLE_PROJECT.fullmatch(macro.name))
        }
        self._secret = key and key.for_("dbt")
        self.template, self.in_full = cache(self._template), cache(self._in_full)
        self._compiled = cache(self._as_compiled)

    @cached_property
    def rows(self) -> dict[str, DbtNodeRow]:
        return {name: self._row(name, node) for name, node in self.nodes.items()}

    def _row(self, name: str, node: Node) -> DbtNodeRow:
        is_coded = node.resource_type != "test"
        said = (
            [node.code, node.checksum, *self.macros.used_by(node.code), self._settings(node)]
            if is_coded
            else [node.code]
        )
        return DbtNodeRow(
            name,
            node.resource_type,
            self._setting(node, "materialized"),
            self._relation(node),
            node.relation,
            self._place(node),
            sorted(self.nodes.keys() & (self.manifest.parent_nodes(node) if self._as_run else node.parents)),
            _hash(json.dumps(said)),
            is_coded and self.macros.uses_variables(node.code),
        )

    def _relation(self, node: Node) -> str:
        if node.resource_type == "model" and not node.relation:
            return _CTE + (node.alias or node.name)
        return node.relation_name or node.relation or ""

    def _setting(self, node: Node, name: str) -> Any:
        """A setting's value; or a hash of its source, if the value depends on the target."""
        return self._varying(node, name) or node.settings.get(name)

    def _varying(self, node: Node, name: str) -> str | None:
        key = name.replace("-", "_")
        sources = [str(node.unrendered_config.get(name) or node.unrendered_config.get(key))]
        for call in _CONFIG.findall(node.code) if key in node.code else ():
            sources += (f"{{{{ {each} }}}}" for each in re.findall(rf"\b{key}{_ARGUMENT}", call, re.DOTALL))
        is_varying = "{{" in sources[-1] and self.macros.varies(sources[-1])
        return f"{VARYING} {_hash(self.macros.plainly(sources[-1]))}" if is_varying else None

    def _enabled_elsewhere(self) -> Iterator[tuple[str, Node]]:
        """The nodes that only this target disables. dbt has not looked up their parents."""
        for name, (node, *_) in self.manifest.disabled.items():
            if name not in self.manifest.nodes and node.resource_type in BUILT and self._varying(node, "enabled"):
                endings = tuple(map(_ending, re.findall(r"\b(?:ref|source)\s*\([^()]*\)", node.code)))
                others = (*self.manifest.nodes, *self.manifest.disabled)
                yield name, node.with_parents([each for each in others if each.endswith(endings)])

    def _place(self, node: Node) -> str:
        """What the project says of where a node is. The target adds the rest."""
        if node.resource_type == "source":
            written = {
                node.unrendered_database or "{{ target.database }}": node.database,
                node.unrendered_schema or "": node.schema,
            }
            parts = (None if self.macros.varies(source) else value for source, value in written.items())
            return asset_name(*parts, node.identifier or node.name)
        said = {name: self._setting(node, name) for name in _PLACE if node.resource_type in BUILT}
        own = node.name if node.version is None else f"{node.name}_v{node.version}"
        database, schema = (said.get(name) or said.get(f"target_{name}") or "" for name in ("database", "schema"))
        return "/".join(map(str, (database, schema, said.get("alias") or own)))

    def _settings(self, node: Node) -> dict[str, str]:
        materialized = str(self._setting(node, "materialized"))
        keeps_rows = node.resource_type != "model" or materialized.startswith(("incremental", VARYING))
        names = OPAQUE_SETTINGS | DATA_SETTINGS if keeps_rows else OPAQUE_SETTINGS
        settings = {}
        for name in sorted(names.intersection(node.settings)):
            value = self._varying(node, name) if name == "enabled" else self._setting(node, name)
            if name.endswith("hook") and isinstance(value, list):
                hooks = (hook.get("sql") if isinstance(hook, dict) else hook for hook in value)
                value = [self.macros.plainly(str(hook)) for hook in hooks]
            is_default = (name, value) in (("lookback", 1), ("delimiter", ","))
            if (any(value.values()) if isinstance(value, dict) else value) and not is_default:
                settings[name] = json.dumps(value, sort_keys=True)
        return settings

    def _digest(self, text: str) -> str:
        return _hash(text, self._secret) if self._secret else "?"

    def _template(self, name: str) -> Template | None:
        """A node's template, if some of it varies."""
        code = self.nodes[name].code
        return Template(code, self.macros) if self.macros.varies(code) else None

    def is_sql(self, name: str) -> bool:
        return self.nodes[name].language in (None, "sql") and self.nodes[name].resource_type != "seed"

    def compiled_digests(self, name: str) -> tuple[str | None, str | None]:
        """A row's `compiled` and `incremental`, which are quick to make and the same in any target."""
        if not (self._secret and self.nodes[name].sql and self.rows[name].uses_variables):
            return None, None
        _, stable, incremental = self.sql(name, {each: each for each in (name, *self.rows[name].parents)})

        def digest(sql: str | None) -> str | None:
            words = [token.key or token.text for token in tokenize(sql or "", self.dialect)]
            return self._digest(" ".join(words)) if words else None

        return digest(stable), digest(incremental)

    def sql(self, name: str, relations: Mapping[str, str] = {}) -> Sql:
        """A node's query without the ephemeral models in it. `relations` has other names for the nodes."""
        node = self.nodes[name]
        if node.language not in (None, "sql") or node.resource_type not in ("model", "snapshot", "test"):
            return Sql(None, None)
        if not node.sql:
            written = Template(node.code, self.macros).rendered(lambda code: self._meant_by(code, name, relations))
            return Sql(written or None, written or None)
        whole, stable, incremental = self._compiled(name)
        names = {spelt: relations.get(each, self.rows[each].relation) for spelt, each in self._spellings(name)}
        return Sql(whole and _renamed(whole, names), stable and _renamed(stable, names), _renamed(incremental, names))

    def _meant_by(self, code: str, name: str, relations: Mapping[str, str]) -> str | None:
        """The relation for a `ref`, a `source` or `this`."""
        named = [name] if code == "this" else [each for each in self.rows[name].parents if each.endswith(_ending(code))]
        return relations.get(named[0], self.rows[named[0]].relation) if len(named) == 1 else None

    def _as_compiled(self, name: str) -> Sql:
        node, template = self.nodes[name], self.template(name)
        sql, ctes = node.sql or "", ", ".join(cte.sql or "" for cte in node.extra_ctes).strip()
        if ctes and ctes in sql and not self._as_run:
            before, _, after = sql.partition(ctes)
            sql = before + after[1:] if after.startswith(",") else re.sub(r"(?i)with\s*\Z", "", before) + after
        if not (split := template.split(sql) if template else Split(sql)):
            return Sql(sql, None)
        return Sql(split.sql if template and template.takes_all_columns else sql, *split)

    def _spellings(self, name: str) -> Iterator[tuple[str, str]]:
        """The names by which a query knows itself and its parents, each with that node."""
        sql, parents = self.nodes[name].sql or "", self.rows[name].parents
        for each in (name, *parents):
            own = self.rows[each].relation
            for spelt in [own] if own in sql or each == name else self._deferred(each, sql, (name, *parents)):
                yield from [(spelt, each)] * bool(spelt)

    def _deferred(self, name: str, sql: str, others: Iterable[str]) -> list[str]:
        """The name that `--defer` has put in a query for a node: production's."""
        node = self.nodes[name]
        if node.defer_relation and node.defer_relation.relation_name:
            return [node.defer_relation.relation_name]
        last = re.findall(_PART, self.rows[name].relation)[-1:] if node.relation else []
        found = {spelt for part in last for spelt in re.findall(rf"(?:{_PART}\.){{1,2}}{re.escape(part)}(?!\w)", sql)}
        deepest = {spelt for spelt in found if spelt.count(".") == self.rows[name].relation.count(".")}
        return sorted(deepest - {self.rows[other].relation for other in others})

    def digested(self, sql: str | None) -> Digested | None:
        try:
            return digested(sql, self.dialect, self.key) if sql else None
        except NotUnderstoodError:
            return None

    def _in_full(self, name: str) -> DbtNodeRow:
        node, row = self.nodes[name], self.rows[name]
        if row.kind in ("test", "source"):
            return row
        sql, template = self.sql(name), self.template(name)
        stable = self.digested(sql.stable)
        whole = stable if sql.whole == sql.stable else self.digested(sql.whole)
        source = _python(node.code) if node.language == "python" else self.macros.plainly(node.code)
        varying = " ".join(map(self.macros.plainly, template.varying)) if template else ""
        compiled, incremental = self.compiled_digests(name)
        return row._replace(
            text=whole.shape if whole else None,
            stable_text=stable.shape if stable else None,
            digests=stable.digests if stable else None,
            key_id=self.key.id if self.key else None,
            source=self._digest(source + node.checksum * (row.kind == "seed")),
            compiled=compiled,
            varying=self._digest(varying) if varying else None,
            incremental=incremental,
            settings=[f"{setting}={self._digest(value)}" for setting, value in self._settings(node).items()],
        )

    def uncompared_variables(self) -> list[str]:
        """The nodes with a variable in a piece that varies, and so with a value that the manifest may not show."""
        templates = ((name, self.template(name)) for name, row in self.rows.items() if row.uses_variables and row.asset)
        return sorted(name for name, each in templates if each and each.hides_variables)

    def to_store(self) -> list[DbtNodeRow]:
        """The rows in full. A query that does not parse is left out, since masking may have missed a secret."""
        rows = list(map(self.in_full, self.rows))
        texts = [row.text for row in rows if row.text]
        analyses = SANDBOX.analyses((text, self.dialect) for text in texts)
        safe = {text for text, analysis in zip(texts, analyses, strict=True) if analysis.text == text}
        return [row if row.text in safe else row._replace(text=None, stable_text=None, digests=None) for row in rows]


def parts_of(relation: str) -> tuple[str, ...]:
    """The parts of a name in SQL, in lower case.

    >>> parts_of('"Shop".mart.`orders`')
    ('shop', 'mart', 'orders')
    """
    return tuple(part.strip('"`[]').lower() for part in re.findall(_PART, relation))


def respelt(relation: str, asset: str) -> str:
    """An asset's name in SQL, quoted as another relation is.

    >>> respelt('"ci"."pr_7"."orders"', "postgres:shop.mart.orders")
    '"shop"."mart"."orders"'
    """
    parts, names = re.findall(_PART, relation), AssetName.parse(asset).parts
    for place, name in enumerate(names[: -len(parts) - 1 : -1], 1):
        parts[-place] = parts[-place].replace(parts[-place].strip('"`[]'), name)
    return ".".join(parts)


def _ending(call: str) -> str:
    """How the id ends of the node that a `ref` or a `source` names."""
    return "." + ".".join(re.findall(r"""(?<!=)['"]([\w.-]+)['"]""", call))


def _hash(text: str, secret: bytes = b"") -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8, key=secret).hexdigest()


def _renamed(sql: str, names: Mapping[str, str]) -> str:
    """Some SQL with each name replaced, except where it starts a longer one.

    >>> _renamed("a.t join a.t2 join a.u", {"a.t": "a.u", "a.u": "b.u"})
    'a.u join a.t2 join b.u'
    """
    pieces = [sql]  # texts, with a replacement between each two
    for name in sorted(names, key=len, reverse=True):
        for place in range(len(pieces) - 1, -1, -2):
            first, *rest = pieces[place].split(name)
            others = ((name if re.match(r"[\w$]", part) else names[name], part) for part in rest)
            pieces[place : place + 1] = [first, *chain.from_iterable(others)]
    return "".join(pieces)


def _python(code: str) -> str:
    return "\n".join(line.rstrip() for line in code.splitlines() if line.strip() and not line.lstrip().startswith("#"))
