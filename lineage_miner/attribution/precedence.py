"""Names a statement's consumer by the first evidence that gives one: rule, engine, tag, target or account."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from lineage_miner.attribution.rules import Rule
from lineage_miner.attribution.tools import CRAWLERS, ENGINE, TESTERS, TOOLS, tool_called

_MAX_NAME_LENGTH = 200
_DATE = r"(?:19|20)\d\d[-_/.]?(?:0[1-9]|1[0-2])[-_/.]?(?:0[1-9]|[12]\d|3[01])"
_TIME = r"(?:[T _-]?\d\d(?:[:_-]?\d\d){1,2}(?:\.\d+)?(?:Z|\+\d\d:?\d\d)?)?"
_RUN_ID = re.compile(
    rf"(?<![^\W_])(?:[\da-f]{{8}}(?:[-_][\da-f]{{4}}){{3}}[-_][\da-f]{{12}}|{_DATE}{_TIME}|(?=[a-f]*\d)[\da-f]{{8,}})(?![^\W_])"
    rf"|(?<=[a-z]){_DATE}{_TIME}(?!\d)",
    re.IGNORECASE,
)
# A process, a host, a worker's number, or the suffix of a Kubernetes pod.
_INSTANCE = re.compile(
    r"-(?:\*|[b-df-hj-np-tv-z2-9]{8,10})-[b-df-hj-np-tv-z2-9]{5}$|@.*|\[.*|\(.*|\b\d+(?:\.\d+){3}\b.*"
    r"|(?<![^\W_])(?:(?:run|pid|attempt|try)[ _=:#-]*)?(?:\d+|\*)(?![^\W_])"
)
# Drivers, shells and editors say how someone connected, not what for. So does any name with a version in it.
_GENERIC = re.compile(
    r"\d\.\d|jdbc|odbc|oledb|driver|connector|sqlclient|sqlalchemy|\bsdk\b|^\W*(?:"
    r"psql|pgcli|pgadmin|pgbench|pgbouncer|pg_\w+|libpq|psycopg|asyncpg|pg8000|npgsql|pgx|postgres(?:ql|\.?js)?|node-postgres"
    r"|dbeaver|datagrip|intellij|pycharm|tableplus|postico|navicat|dbvisualizer|heidisql|sqlcmd|azdata|vscode|beekeeper"
    r"|microsoft|snowsql|snowsight|snowflake|snowpark|databricks|pyspark|spark[ -](?:shell|sql)|trino|presto|clickhouse"
    r"|pyspark-shell|sparksql|spark connect|zeppelin|livy(?:-session)?|mysql|mariadb|libmysql|pymysql|jupyter|ipython"
    r"|rstudio|excel|(?:trino|presto|clickhouse|chdb)[ -](?:cli|client|go|js|(?:python|go|js)-client)"
    r")(?![a-z_-])|^\W*(?:python|java|javascript|node|nodejs|go|r|ruby|php|net|spark|app|application|client|default|unknown)\W*$"
)
# What PgBouncer's `application_name_add_host` adds. The server may cut it short.
_ADDED_HOST = re.compile(r" -(?: \d{1,3}\.[\d.]*(?::\d*)?| \[[\da-f:.]*(?:\]:?\d*)?| unix(?:\(.*|:\d*))?$")

UNKNOWN = "(unknown)"

_DBT_WRITERS = ("model.", "snapshot.", "seed.")
_DBT_CHECKS = ("test.", "unit_test.", "source.")
_FREELY_NAMED = ("airflow", "openlineage", "sqlcommenter")
"""Their ids are names, which may hold a date. Those of other tools only look like run ids."""
_ENGINE_IDS = [f"{ENGINE.name}.{kind}" for kind in ("job", "pipeline", "dashboard", "alert", "notebook", "query")]
_TAG_IDS = [f"{tool.name}.{kind}" for tool in TOOLS for kind in tool.ids if kind not in ("target", "task", "sources")]


def _without_run_ids(name: str) -> str:
    """What stays of a name from one run to the next.

    >>> _without_run_ids("prod.raw.events_20240501")
    'prod.raw.events_*'
    """
    return _RUN_ID.sub("*", name)


@lru_cache(maxsize=4096)
def without_host(client: str) -> str:
    """A client's name as it gave it to its pooler.

    >>> without_host("billing - 192.0.2.10:40000"), without_host("cron - unix(5000@host-a):6432")
    ('billing', 'cron')
    """
    return _ADDED_HOST.sub("", client)


def application(client: str) -> str | None:
    """The workload that a client's name stands for, if any.

    >>> application("nightly-export 2024-05-01T03:00:00Z run 17"), application("PostgreSQL JDBC Driver")
    ('nightly-export', None)
    """
    if len(client) > _MAX_NAME_LENGTH or not client.isprintable() or tool_called(client := without_host(client)):
        return None
    name = _INSTANCE.sub("", _without_run_ids(client.lower()))
    name = re.sub(r"([ _:/#=.-])[ _:/#=.*-]+", r"\1", name).strip(" _:/#=.*-")
    is_generic = _GENERIC.search(_without_run_ids(client.lower()).partition("@")[0]) or _GENERIC.search(name)
    return name if name and not is_generic and not tool_called(name) else None


class Identity(NamedTuple):
    consumer: str
    identified_by: str
    """`rule`, `engine`, `tag`, `target` or `account`."""
    tool: str | None = None
    is_job: bool = False
    """Whether this is one recurring writer, so that its new statement ends the edges of its old one."""


@lru_cache(maxsize=65_536)
def identify(
    rules: tuple[Rule, ...],
    account: str | None,
    role: str | None,
    client: str | None,
    labels: str | None,
    target: str | None,
) -> Identity:
    """The consumer of a statement, and the kind of evidence that names it.

    >>> identify((), "BI", None, None, '{"tool":"looker"}', None)
    Identity(consumer='BI', identified_by='account', tool='looker', is_job=False)
    """
    known: dict[str, str] = json.loads(labels) if labels else {}
    tool = known.get("tool") or (tool_called(client) if client else None)
    facts = {**known, "tool": tool, "account": account, "role": role, "client": client}
    for rule in rules:
        if name := rule.consumer(facts):
            return Identity(name, "rule", tool, rule.job)
    if tool in CRAWLERS:
        return Identity(f"{tool}:crawler/{account or UNKNOWN}", "tag" if "tool" in known else "engine", tool)
    # The engine gives way where a tag is finer: one Databricks job runs many dbt models, one application many reports.
    workload = _dbt_node(known) or _dataform_action(known) or _first_id(known, _ENGINE_IDS, "engine") or _tagged(known)
    if workload:
        return workload
    if client and tool == "spark" and (name := application(client)):
        # Applications that differ only in a number may well write different things. So may the batches of a stream
        # with several sources, since each has only those with new rows.
        is_job = name == client.lower() and "spark.sources" not in known
        return Identity(f"spark:application/{name}", "engine", tool, is_job)
    # A BI tool's connection has one name for all its dashboards.
    if client and tool in (None, "sqlcommenter") and (name := application(client)):
        return Identity(f"client:application/{name}", "engine", tool)
    if target:
        return Identity(_without_run_ids(target), "target", tool)
    return Identity(account or UNKNOWN, "account", tool)


def former_name(consumer: str) -> str | None:
    """What a store of format 2 called an application from an event log. Users' files may still do so.

    >>> former_name("spark:application/load"), former_name("ann")
    ('client:application/load', None)
    """
    tool, _, name = consumer.partition(":application/")
    return f"client:application/{name}" if tool == "spark" else None


def _dbt_node(labels: dict[str, str]) -> Identity | None:
    node = labels.get("dbt.node")
    return Identity(node, "tag", "dbt", node.startswith(_DBT_WRITERS)) if node else None


def _dataform_action(labels: dict[str, str]) -> Identity | None:
    name = ".".join(filter(None, (labels.get(f"dataform.{kind}") for kind in ("repository", "schema", "action"))))
    return Identity(f"dataform:action/{name}", "tag", "dataform", True) if "dataform.action" in labels else None


def _tagged(labels: dict[str, str]) -> Identity | None:
    found = _first_id(labels, _TAG_IDS, "tag")
    if found is None or found.tool not in _FREELY_NAMED:
        return found
    if found.tool == "airflow" and (task := labels.get("airflow.task")):
        name = f"airflow:task/{labels['airflow.dag']}.{task}"
        # Generated tasks that differ only in a date or an id are one consumer, but not one writer.
        return Identity(_without_run_ids(name), "tag", "airflow", _without_run_ids(name) == name)
    stable = _without_run_ids(found.consumer)
    return found._replace(consumer=stable, is_job=found.tool == "openlineage" and stable == found.consumer)


def _first_id(labels: dict[str, str], keys: Iterable[str], rung: str) -> Identity | None:
    for key in keys:
        if key in labels:
            tool, _, kind = key.partition(".")
            return Identity(f"{tool}:{kind}/{labels[key]}", rung, tool)
    return None


def is_backup(client: str | None) -> bool:
    """Whether a client dumps whatever tables there are, and so needs none of them."""
    return client in ("pg_dump", "pg_dumpall", "mysqldump", "mariadb-dump")


def upkeep_kind(consumer: str, tool: str | None, client: str | None) -> str | None:
    """How reads only look after a table: `backup`, `crawler` or `dbt_test`. None for a real consumer."""
    if is_backup(client):
        return "backup"
    if tool in CRAWLERS:
        return "crawler"
    return "dbt_test" if tool == "dbt" and consumer.startswith(_DBT_CHECKS) else None


def reads_what_is_there(tool: str | None, client: str | None) -> bool:
    """Whether a reader finds its tables and columns in the catalog, and so misses none that goes. A test names them."""
    return is_backup(client) or tool in CRAWLERS - TESTERS
