"""`forget`: putting a pseudonym in the place of one account's or person's name, everywhere."""

from __future__ import annotations

import re
import secrets
from functools import reduce
from operator import or_

import msgspec
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from lineage_miner.config import Config
from lineage_miner.mining.revision import revising
from lineage_miner.mining.stages import Progress
from lineage_miner.mining.summary import Summary
from lineage_miner.model import DAY
from lineage_miner.phrases import counted
from lineage_miner.store import findings
from lineage_miner.store.draft import Draft
from lineage_miner.store.state import PSEUDONYM, StoreState, date_of

_NAMES = {
    "statements": ("account", "role", "person", "client", "labels", "facts"),
    "reads": ("consumer", "account", "role", "client", "labels", "people"),
    "consumers": ("consumer", "account", "clients"),
    "runs": ("account", "facts"),
    "gaps": ("account",),
    "checkpoints": ("json",),
    "shapes": ("text",),
    "designed_edges": ("owner",),
    "descriptions": ("owner",),
}
_LISTS, _JSON = ("people", "clients"), ("labels", "facts")
_JSON_STRING = r'"((?:[^"\\]|\\.)*+)"'


def without_forgotten(incoming: DataFrame, state: StoreState) -> DataFrame:
    def pseudonymous(name: Column) -> Column:
        digest = F.substring(F.sha2(F.concat(F.lit(state.salt), F.lower(name)), 256), 1, len(state.digest("")))
        return F.when(digest.isin(*state.forgotten), F.concat(F.lit(PSEUDONYM), digest)).otherwise(name)

    def in_json(column: str) -> Column:
        names = F.filter(F.regexp_extract_all(column, F.lit(_JSON_STRING)), lambda name: pseudonymous(name) != name)
        return F.aggregate(
            names, F.col(column), lambda json, name: F.replace(json, _in_quotes(name), _in_quotes(pseudonymous(name)))
        )

    if not state.forgotten:
        return incoming
    plain = {column: pseudonymous(F.col(column)) for column in ("account", "role", "person", "client")}
    return incoming.withColumns(plain | {column: in_json(column) for column in _JSON})


def _in_quotes(text: Column) -> Column:
    return F.concat(F.lit('"'), text, F.lit('"'))


def forget(spark: SparkSession, config: Config, name: str, progress: Progress = lambda stage: None) -> Summary:
    with revising(spark, config, "forget", progress) as revision:
        draft = revision.draft
        revision.derive()
        state = msgspec.structs.replace(draft.state, salt=draft.state.salt or secrets.token_hex(16))
        digest = state.digest(name)
        draft.state = msgspec.structs.replace(state, forgotten=tuple(sorted({*state.forgotten, digest})))
        with revision.stage("Finding the name"):
            rows = sum(_replace_in(draft, table, name, PSEUDONYM + digest) for table in _NAMES)
            in_names = draft.read("assets").where(F.col("asset").rlike(_as_word(name))).count()
        expiry = date_of(draft.started_at // DAY + state.retention_days + 1)
        notes = [
            f"Put {PSEUDONYM}{digest} in the name's place in {counted(rows, 'row')}; later runs do the same."
            if rows
            else "No row holds that name. Later runs will not store it.",
            f"Versions up to {draft.version - 1} still hold it. They expire by {expiry}, "
            "and the first `lineage-miner maintain` from that day on deletes their files.",
            f"It is also part of the names of {counted(in_names, 'asset')}, which stay." if in_names else "",
        ]
        findings.forget(spark, draft.location, name, PSEUDONYM + digest)
        return revision.publish(Summary(draft.version, " ".join(filter(None, notes if rows else notes[::2]))))


def _as_word(name: str) -> str:
    return rf"(?iu)(?<![\w@-]){_quoted(name)}(?![\w@-])"


def _quoted(text: str) -> str:
    return re.sub(r"[^\w]", lambda found: f"\\x{{{ord(found[0]):x}}}", text)


def _replace_in(draft: Draft, table: str, name: str, pseudonym: str) -> int:
    stored = draft.read(table)
    changed = {column: _replaced(column, name, pseudonym) for column in _NAMES[table]}
    holds = reduce(or_, (~new.eqNullSafe(F.col(column)) for column, new in changed.items()))
    if count := stored.where(holds).count():
        draft.replace(table, stored.withColumns(changed))
    return count


def _replaced(column: str, name: str, pseudonym: str) -> Column:
    """A name goes where it stands for someone, and stays where it is part of an asset's name."""
    whole = rf"(?iu)(?<=^|[/:]){_quoted(name)}$"
    in_json = _quoted(msgspec.json.encode(name).decode()[1:-1])
    if column in _LISTS:
        return F.array_sort(F.transform(column, lambda item: F.regexp_replace(item, whole, pseudonym)))
    if column in _JSON:
        return F.regexp_replace(column, rf'(?iu)(?<=[:,\[ ]"){in_json}(?="[^:])', pseudonym)
    if column == "json":  # the `usage` of consumers and their clients, and the account that a `connection` logged in as
        who = F.regexp_replace(
            column,
            rf'(?iu)("(?:consumer|account)":"(?:[^"]*[/:])?|"clients":\[[^\]]*"){in_json}(?=")',
            f"$1{pseudonym}",
        )
        account = F.regexp_replace(
            column, rf'(?iu)(?<=[\]"l],"){in_json}(?="(?:,true|,false|\](?:,"[a-z_]+":|}})))', pseudonym
        )
        return (
            F.when(F.col("kind") == "usage", who).when(F.col("kind") == "connection", account).otherwise(F.col(column))
        )
    if column == "text":  # as in GRANT or CREATE USER
        is_a_table = F.col("effects").rlike(_as_word(name))
        return F.when(is_a_table, F.col(column)).otherwise(
            F.regexp_replace(column, _as_word(name), pseudonym.replace("-", "_"))
        )
    return F.regexp_replace(column, whole, pseudonym)
