"""Manifests as dbt writes them, from a few templates and with no dbt. Production is `p.s`, as in `warehouses`."""

import json
import re
from graphlib import TopologicalSorter
from types import SimpleNamespace
from uuid import uuid4

import jinja2

from lineage_miner.config import Source
from lineage_miner.core.secret_key import find_key
from lineage_miner.declared.lineage import declared_lineage_in

_KINDS = {"snap_": "snapshot", "test_": "test", "seed_": "seed"}
_REF = re.compile(r"ref\('(\w+)'\)")


def _id(name):
    return f"{_KINDS.get(name[:5], 'model')}.shop.{name}"


def manifest(file, models, target="ci", macros="", variables=None, compiled=True, deferred=(), exposures=None):
    """Compile some templates. A name that starts with `snap_`, `test_` or `seed_` is no model."""
    schema, nodes = "s" if target == "prod" else "pr_7", {}
    environment = jinja2.Environment(extensions=["jinja2.ext.do"])
    for name in TopologicalSorter({name: _REF.findall(code) for name, code in models.items()}).static_order():
        nodes[_id(name)] = _node(name, models[name], schema, nodes, environment, macros, variables, target, deferred)
        if not compiled or name in deferred:
            nodes[_id(name)] |= {"compiled_code": None}
    disabled = {name: [node] for name, node in nodes.items() if node["config"].get("enabled") is False}
    for [node] in disabled.values():
        node |= {"compiled_code": None, "depends_on": {"nodes": []}}
    sources = {
        f"source.shop.raw.{name}": {"resource_type": "source", "name": name, "database": "p", "schema": "s"}
        | {"relation_name": f'"p"."s"."{name}"'}
        for name in re.findall(r"source\('raw', '(\w+)'\)", " ".join(models.values()))
    }
    document = {
        "metadata": {"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json"}
        | {"project_name": "shop", "adapter_type": "postgres"},
        "nodes": {name: node for name, node in nodes.items() if name not in disabled},
        "disabled": disabled,
        "sources": sources,
        "macros": {
            f"macro.shop.{found[1]}": {"name": found[1], "package_name": "shop", "macro_sql": found[0]}
            for found in re.finditer(r"(?s)\{% macro (\w+).*?endmacro %\}", macros)
        },
        "exposures": {
            f"exposure.shop.{name}": {"resource_type": "exposure", "name": name, "type": "dashboard"}
            | {"owner": {"email": "bi@example.com"}, "depends_on": {"nodes": [_id(model)]}}
            for name, model in (exposures or {}).items()
        },
    }
    file.write_text(json.dumps(document))
    return file


def _node(name, code, schema, nodes, environment, macros, variables, target, deferred):
    kind, parents, ctes = _id(name).partition(".")[0], [], {}
    config = {"materialized": "table" if kind == "model" else kind}

    def ref(model):
        parents.append(_id(model))
        parent = nodes[_id(model)]
        if parent["config"]["materialized"] != "ephemeral":
            return parent["relation_name"].replace(schema, "s") if model in deferred else parent["relation_name"]
        ctes.update(parent["ctes"] | {model: f" __dbt__cte__{model} as (\n{parent['own']}\n)"})
        return f"__dbt__cte__{model}"

    def source(_, table):
        parents.append(f"source.shop.raw.{table}")
        return f'"p"."s"."{table}"'

    known = {
        "ref": ref, "source": source, "config": lambda **given: config.update(given) or "",
        "var": (variables or {}).get, "is_incremental": lambda: target == "prod",
        "target": SimpleNamespace(name=target, schema=schema),
        "this": f'"p"."{schema}"."{name}"', "invocation_id": uuid4(), "run_query": lambda _: [target],
    }  # fmt: skip
    sql = own = environment.from_string(macros + code).render(known)
    if ctes:
        joined = ", ".join(ctes.values())
        sql = own.replace("with ", f"with {joined}, ", 1) if own.startswith("with ") else f"with{joined} {own}"
    schema, alias = "_".join(filter(None, (schema, config.get("schema")))), config.get("alias", name)
    return {
        "resource_type": kind, "name": name, "alias": alias, "database": "p", "schema": schema, "config": config,
        "relation_name": None if config["materialized"] in ("ephemeral", "test") else f'"p"."{schema}"."{alias}"',
        "raw_code": "" if kind == "seed" else code, "checksum": {"checksum": code.encode().hex()},
        "compiled_code": None if kind == "seed" else sql, "depends_on": {"nodes": parents},
        "extra_ctes": [{"sql": cte} for cte in ctes.values()], "ctes": ctes, "own": own,
    }  # fmt: skip


def run(warehouse, file):
    """Have a warehouse build a manifest's models every night."""
    for name, node in json.loads(file.read_text())["nodes"].items():
        if node["compiled_code"] and node["relation_name"]:
            kind = "view" if node["config"]["materialized"] == "view" else "table"
            warehouse.runs(f"create {kind} {node['relation_name']} as ({node['compiled_code']})", name)
    return warehouse


def mine(warehouse, file, since="2026-03-01T00:00"):
    """Give a warehouse the rows that mining a file of code or declarations would."""
    [lineage] = declared_lineage_in([str(file)], Source(str(file)), find_key())
    for table in ("designed_edges", "descriptions", "dbt_nodes", "change_notes"):
        rows = (row._asdict() | {"valid_from": since, "origin": lineage.origin} for row in getattr(lineage, table))
        warehouse.rows.setdefault(table, []).extend(rows)
    return warehouse
