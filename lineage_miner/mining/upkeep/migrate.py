"""Brings a store of format 2 to today's format, and masks all that it holds by today's rules."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable
from functools import partial
from hashlib import blake2b
from urllib.parse import unquote

from msgspec.structs import replace
from pyspark.sql import functions as F

from lineage_miner.assets.locations import ADDRESS, cleaned, dataset_at, without_credentials
from lineage_miner.assets.names import SERVER_MARK, is_location
from lineage_miner.attribution import former_name, identify
from lineage_miner.attribution.secrets import without_secrets
from lineage_miner.config import is_local
from lineage_miner.core.dialects import DIALECTS, SPARK_PLAN, Dialect
from lineage_miner.core.model import Gap, NotUnderstoodError
from lineage_miner.mining.ingest.deduplicate import HASHED_ID, log_start
from lineage_miner.mining.ingest.reread import cut_records, place_in_logs
from lineage_miner.mining.ingest.shapes import analyse_again
from lineage_miner.mining.upkeep.rewrite import Edit, Field, rewrite
from lineage_miner.parse.plans.shapes import escaped, with_queries
from lineage_miner.parse.sql.engine_lineage import Asset, Stated, flow, taken_apart, with_stated
from lineage_miner.parse.sql.text.shape import shape
from lineage_miner.sources.files import local_path
from lineage_miner.sources.openlineage import check_name
from lineage_miner.sources.records import compact_json
from lineage_miner.store.draft import Draft
from lineage_miner.store.tables import ShapeRow, StatementRow

_STAND_IN = "8642097531"
_PATH_LINE = re.compile(r"^(@\d+ path )(.*)", re.MULTILINE)
_LOCATION = re.compile(r"\S*/\S*")
_NO_PATH = re.compile(r"^(?!file:|dbfs:|hdfs:)(\w+):/(?!/)(?=.*@)")
_REST_OF_SECRET = re.compile(r"((?:password|pwd|secret|token|key)\w* ?= '\?')[-/+.@!][^\s,;)']*", re.IGNORECASE)
_PROPERTY = (
    "user|username|uid|password|passwd|pwd|token|secret|database|databasename|instancename|encrypt|ssl|sslmode|usessl"
    "|trustservercertificate|integratedsecurity|authentication|applicationname|warehouse|db|role|schema"
)
_PROPERTIES = re.compile(
    rf"-(?:5432|5439|3306|1433|8123|9000|443)-[a-z].*|(?<=-\d{{4}})-(?:{_PROPERTY})-.*|(?<=-\d{{5}})-(?:{_PROPERTY})-.*"
    rf"|(?:-(?:{_PROPERTY})-.*)?-(?:password|passwd|pwd|\w*token|\w*secret)-.*"
)
PURGE_ADVICE = (
    "The store has been masked again by stricter rules. Its versions up to {version} may still hold secrets. "
    "To delete them, run: lineage-miner purge --store {store}"
)


def shape_again(stored: str, dialect: Dialect) -> str:
    """The shape that the same statement gets today. Analysing it masks what does not parse."""
    if dialect.name == SPARK_PLAN.name:
        paths = _PATH_LINE.sub(lambda line: line[1] + escaped(_place(unquote(line[2]))), stored)
        lines = (line if line[:1] == "@" else _plan_line_again(line) for line in paths.split("\n"))
        return with_queries("\n".join(lines), _query_again)
    text, stated = taken_apart(stored)
    again = _sql_again(text, dialect)
    if stated is None:
        return with_stated(again, Stated(())) if isinstance(again, Gap) else again
    masked = _stated_again(stated)
    return stored if (again, masked) == (text, stated) else with_stated(again, masked)


def system_again(system: str) -> str:
    """The name of a server, less the properties of a connection that were taken for part of it.

    >>> system_again("tsql@h-1433-user-sa-password-x"), system_again("postgres@user-db-5433")
    ('tsql@h', 'postgres@user-db-5433')
    """
    engine, mark, server = system.partition(SERVER_MARK)
    return engine + mark + _PROPERTIES.sub("", server)


def _asset_again(asset: str) -> str:
    """The name of an asset, less the secrets in its system or its location.

    >>> _asset_again("tsql@h-1433-password-x:db.s.t"), _asset_again("https://hooks.example.com/services/T0/x")
    ('tsql@h:db.s.t', 'https://hooks.example.com/services')
    """
    if is_location(asset):
        return _place(asset)
    system, colon, name = asset.partition(":")
    return system_again(system) + colon + name if colon else asset


def _consumer_again(name: str) -> str:
    """The masked name of a consumer or a job, which may be called after its client or after what it writes."""
    return _asset_again(name) if "://" in name else without_secrets(name)


def labels_again(labels: str) -> str:
    """A statement's labels, masked, as JSON."""
    known = json.loads(labels)
    masked = {key: without_secrets(value) for key, value in known.items()}
    return labels if masked == known else compact_json(masked)


def facts_again(facts: str) -> str:
    """What a log said of a run, masked, as JSON."""
    known, masked = json.loads(facts), json.loads(facts)
    if "repository" in known:
        masked["repository"] = without_credentials(known["repository"])
    if "parent_job" in known:
        masked["parent_job"] = without_secrets(known["parent_job"])
    if assets := masked.get("assets"):
        masked["assets"] = {_place(name) if is_location(name) else name: about for name, about in assets.items()}
        for check in (check for about in assets.values() for check in about.get("checks", ()) if "check" in check):
            check["check"] = check_name(check["check"])
    return facts if masked == known else compact_json(masked)


def _detail_again(detail: str) -> str:
    """The masked detail of a gap that has no shape."""
    return _LOCATION.sub(lambda found: cleaned(found[0]), detail) if "/" in detail else ADDRESS.sub("?", detail)


def _sql_again(text: str, dialect: Dialect) -> str | Gap:
    """Today's shape of some SQL. Each `?` becomes a literal first, since a parameter is spaced otherwise."""
    whole = _REST_OF_SECRET.sub(r"\1", text) if text[:5].lower() in ("creat", "alter", "copy ") else text
    try:
        again = shape(re.sub(r"\?\??", lambda found: "?" if found[0] == "??" else _STAND_IN, whole), dialect)
    except NotUnderstoodError as error:
        return error.gap
    again = again.replace(_STAND_IN, "?")
    return text if again.replace(" ", "") == text.replace(" ", "") else again


def _plan_line_again(line: str) -> str:
    return _detail_again(line) if line.startswith("gap ") else ADDRESS.sub("?", line)


def _query_again(text: str, dialect: Dialect) -> str:
    again = _sql_again(text, dialect)
    return with_stated(again, Stated(())) if isinstance(again, Gap) else again


def _place(location: str) -> str:
    """A location without its login, even where format 2 put a slash after its scheme and so hid it."""
    spelt = _NO_PATH.sub(r"\1:", location)
    return location if cleaned(spelt) == spelt else dataset_at(cleaned(spelt))


def _stated_again(stated: Stated) -> Stated:
    def again(asset: Asset) -> Asset:
        parts = (_place(asset.parts[0]),) if asset.space == "location" else asset.parts
        return asset._replace(parts=parts, system=system_again(asset.system))

    flows = tuple(
        flow(verb, target and again(target), (feed._replace(source=again(feed.source)) for feed in feeds), columns)
        for verb, target, feeds, columns in stated.flows
    )
    aliases = tuple(sorted((again(name), again(means)) for name, means in stated.aliases))
    return replace(stated, flows=flows, aliases=aliases)


_MASKS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("asset", "source", "sources", "target", "via", "name", "catalog"), _asset_again),
    **dict.fromkeys(("client", "clients"), without_secrets),
    **dict.fromkeys(("consumer", "job"), _consumer_again),
    **dict.fromkeys(("detail", "gap_detail"), _detail_again),
    "facts": facts_again,
    "labels": labels_again,
    "system": system_again,
}
"""By the name of a column. Derived tables need them where the statements behind them are no longer kept."""


def migrate(draft: Draft) -> None:
    """Mask all that a store of format 2 holds by today's rules. A rebuild must follow."""
    if "statements" in draft.base:
        _note_log_starts(draft)
        _remove_cut_records(draft)
        _label_applications(draft)
    if "catalog" in draft.base:
        draft.replace("catalog", draft.read("catalog"))  # it has gained columns
    rewrite(draft, partial(_edit_of, secrets.token_bytes(32)), "masked")
    if "shapes" in draft.base:
        analyse_again(draft, _shape_again)
    claims = {claim._replace(system=system_again(claim.system)) for claim in draft.state.claims}
    draft.state = replace(draft.state, claims=tuple(sorted(claims)))
    if is_local(draft.location):  # `infer` then scans each table again, under the key outside the store
        (local_path(draft.location) / ".inference-key").unlink(missing_ok=True)


def _note_log_starts(draft: Draft) -> None:
    firsts = draft.read("statements").select("origin", F.col("at").alias("first_at"), "line", log_start().alias("id"))
    files = draft.read("files").drop("start")
    firsts = firsts.join(files, ["origin", "first_at"], "left_semi")
    starts = firsts.groupBy("origin", "first_at").agg(F.min_by("id", "line").alias("start"))
    draft.replace("files", draft.materialize("starts", files.join(starts, ["origin", "first_at"], "left")))


def _remove_cut_records(draft: Draft) -> None:
    """Remove the records that were read while being written, which format 2 kept and passed over each time."""
    statements = draft.read("statements")
    if cut := draft.materialize_if_any("cut", cut_records(statements, draft.read("files"))):
        draft.replace(
            "statements", statements.join(cut.select("place"), place_in_logs() == F.col("place"), "left_anti")
        )


def _label_applications(draft: Draft) -> None:
    """Say of the statements from event logs that their clients are Spark's applications, as is now done on reading."""
    is_plan = F.col("dialect") == SPARK_PLAN.name
    clients = draft.read("statements").where(is_plan).select("client").distinct().collect()
    if not clients:
        return

    for table in {"statements", "copies"} & draft.base.keys():
        labelled = F.coalesce(F.regexp_replace("labels", r"\}$", ',"tool":"spark"}'), F.lit('{"tool":"spark"}'))
        rows = draft.read(table).withColumn("labels", F.when(is_plan, labelled).otherwise(F.col("labels")))
        draft.replace(table, draft.materialize(f"labelled-{table}", rows))
    # What was derived from statements that are no longer kept is not derived again.
    names = {identify((), None, None, client, '{"tool":"spark"}', None).consumer for (client,) in clients}
    now = {former: name for name in names if (former := former_name(name))}
    edit = Edit(lambda name: now.get(name, name))
    rewrite(draft, lambda field: edit if field.name == "consumer" else None, "renamed")


def _shape_again(dialect: str, system: str | None, text: str) -> tuple[str, str | None, str]:
    return dialect, system and system_again(system), shape_again(text, DIALECTS[dialect])


def _edit_of(secret: bytes, field: Field) -> Edit | None:
    if field.name == "statement_id":
        return Edit(partial(_statement_id, secret), ("dialect",) if field.row is StatementRow else ())
    return Edit(_MASKS[field.name]) if field.name in _MASKS and field.row is not ShapeRow else None


def _statement_id(secret: bytes, old: str, dialect: str | None = None) -> str:
    """A hashed id under a secret that is then thrown away. Its copies are told as after any change of key."""
    if dialect == SPARK_PLAN.name or not (found := HASHED_ID.match(old)):
        return old
    return old.replace(found[2], blake2b(found[2].encode(), digest_size=12, key=secret).hexdigest())
