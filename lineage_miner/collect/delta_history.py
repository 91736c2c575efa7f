"""A Delta table's history, from its log.

The log's files are decoded here: `DeltaTable` does not say which commits change the schema or the rows, and refuses a
table with a reader feature that it does not know. No feature stands in the way of a history, which opens no data file.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import pyarrow.parquet as pq

from lineage_miner.assets.locations import cleaned
from lineage_miner.assets.names import backticked, parts_of
from lineage_miner.collect.histories import UNREADABLE, History, plain_text, with_schema
from lineage_miner.collect.lake_folders import DELTA_LOG, File, LakeFolder
from lineage_miner.core.model import Time
from lineage_miner.sources.formats import plain
from lineage_miner.sources.records import whole_number
from lineage_miner.store.tables import CommitRow

_COMMIT, _CHECKPOINT = re.compile(r"(\d{20})\.json"), re.compile(r"(\d{20})\.checkpoint\..*(?:parquet|json)")
_CONSTRAINT = "delta.constraints."
_TYPES = {"long": "bigint", "integer": "int", "short": "smallint", "byte": "tinyint"}
_HOURS = {"week": 168, "day": 24, "hour": 1, "minute": 1 / 60, "second": 1 / 3600}
_WRITTEN = ("targetrowsinserted targetrowsupdated", "updatedrows", "outputrows", "addedrows")
_DELETED = ("targetrowsdeleted", "deletedrows")
_ACTIONS = {"DELETE": "delete", "TRUNCATE": "delete", "FSCK": "delete", "RESTORE": "restore", "CLONE": "replace"}
_RECORDS = re.compile(rb'numRecords\\":\s*(\d{1,15})\b')
_LATEST_MILLISECOND = 2**47


class _Data(msgspec.Struct, rename="camel", gc=False):
    data_change: bool = True
    stats: msgspec.Raw = msgspec.Raw()
    deletion_vector: dict[str, Any] | None = None


class Metadata(msgspec.Struct, rename="camel"):
    schema_string: str
    partition_columns: list[str] = []
    configuration: dict[str, str | None] = {}


class _Action(msgspec.Struct, rename="camel", gc=False):
    commit_info: dict[str, Any] | None = None
    meta_data: Metadata | None = None
    add: _Data | None = None
    remove: _Data | None = None


_ACTIONS_IN = msgspec.json.Decoder(_Action).decode_lines


def history(lake: LakeFolder, path: str, known: CommitRow | None) -> History | None:
    """The commits since a table was last listed. None if there are none."""
    log, blank = f"{path}{DELTA_LOG}/", CommitRow(lake.location(path), "delta", "commit", Time(0))
    done = known.version if known and known.mark else None
    if known and done is not None:
        near = lake.existing(f"{log}{version:020}.json" for version in range(done, done + 3))
        if list(map(str, near)) == [known.mark]:
            return None
        done = (
            done if known.mark in [str(file) for file in near] else None
        )  # or else it was made again, or its log was cleaned
    files = lake.listing(log)[1]
    commits = {int(found[1]): file for file in files if (found := _COMMIT.fullmatch(file.name))}
    checkpoints: dict[int, list[str]] = {}
    for found in filter(None, (_CHECKPOINT.fullmatch(file.name) for file in files)):
        checkpoints.setdefault(int(found[1]), []).append(log + found[0])
    if not commits:
        return History([], problem="its log has no commit")
    first, last = min(commits), max(commits)
    rows, damaged, needs_schema = [], [], done is None
    for version in sorted(version for version in commits if done is None or version > done):
        try:
            row = _commit(blank._replace(version=version), lake.read(log + commits[version].name), commits[version])
            if (
                needs_schema
                and row.columns is None
                and (parts := checkpoints.get(version) or checkpoints.get(version - 1))
            ):
                row = with_metadata(row, _in_checkpoint(lake, parts))
        except UNREADABLE:
            damaged.append(version)
        else:
            rows.append(row)
            needs_schema &= row.columns is None
        # A cleanup may leave single commits from before the checkpoint that it keeps.
        if version < last and version + 1 not in commits and not any(version < at <= last for at in checkpoints):
            damaged.append(version + 1)
    problem = "its log has no schema" if needs_schema else None
    problem = f"version {damaged[0]} of its log is missing or damaged" if damaged else problem
    return History(rows, first, last, str(commits[last]), problem)


def _in_checkpoint(lake: LakeFolder, parts: list[str]) -> Metadata:
    for part in parts:
        with lake.opened(part) as file:
            if part.endswith(".json"):
                found = [action.meta_data for action in _ACTIONS_IN(file.read())]
            else:
                rows = pq.ParquetFile(file).read(["metaData"])["metaData"].drop_null().to_pylist()
                settings = (row | {"configuration": dict(row["configuration"] or ())} for row in rows)
                found = [msgspec.convert(row, Metadata) for row in settings if row["schemaString"]]
        if metadata := next(filter(None, found), None):
            return metadata
    raise ValueError


def _commit(row: CommitRow, content: bytes, file: File) -> CommitRow:
    if not (actions := _ACTIONS_IN(content)):
        raise ValueError
    info = next((action.commit_info for action in actions if action.commit_info), {})
    changed = (data.data_change for action in actions for data in (action.add, action.remove) if data)
    row = of_commit_info(row._replace(at=Time(file.modified)), info, changes_rows=any(changed))
    if row.rows_written is None and row.action:
        added = [action.add for action in actions if action.add and action.add.data_change]
        counts = [None if data.deletion_vector else _RECORDS.search(data.stats) for data in added]
        row = row._replace(rows_written=sum(int(count[1]) for count in counts if count) if all(counts) else None)
    metadata = next((action.meta_data for action in actions if action.meta_data), None)
    return with_metadata(row, metadata) if metadata else row


def of_commit_info(row: CommitRow, info: Mapping[str, Any], *, changes_rows: bool) -> CommitRow:
    """The row with what a commit says of itself. Its parameters hold predicates and options, so few are looked at."""
    operation = (plain_text(info.get("operation")) or "").upper()
    given, metrics = _mapping(info.get("operationParameters")), _mapping(info.get("operationMetrics"))
    counts = {plain(name).removeprefix("num"): whole_number(str(count)) for name, count in metrics.items()}
    is_part = given.get("predicate") or str(given.get("partitionOverwriteMode", "")).lower() == "dynamic"
    is_overwrite = str(given.get("mode")).strip('"') == "Overwrite" or "REPLACE" in operation
    replaces = (is_overwrite and not is_part) or given.get("outputMode") == "Complete" or row.version == 0
    action = _ACTIONS.get(operation, "replace" if replaces else "add")
    at = info.get("inCommitTimestamp") or info.get("timestamp")
    copied = {"CLONE": "sourceVersion", "RESTORE": "version"}.get(operation, "")
    return row._replace(
        kind="creation" if row.version == 0 else "commit",
        at=Time(at * 1000) if isinstance(at, int) and 0 < at < _LATEST_MILLISECOND else row.at,
        operation=operation or None,
        action=action if operation == "CLONE" or (changes_rows and operation != "CONVERT") else None,
        rows_written=0 if action == "delete" else _total(counts, _WRITTEN),
        rows_deleted=_total(counts, _DELETED),
        source=_source(str(given["source"])) if operation == "CLONE" and given.get("source") else None,
        source_version=whole_number(str(given.get(copied))),
        engine=plain_text(info.get("engineInfo") or info.get("clientVersion")),
        account=plain_text(info.get("userName")),
    )


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _total(counts: Mapping[str, int | None], choices: tuple[str, ...]) -> int | None:
    known = ([count for name in names.split() if (count := counts.get(name)) is not None] for names in choices)
    return next((sum(some) for some in known if some), None)


def _source(written: str) -> str:
    """A clone's source: a location, or a table's name.

    >>> _source("delta.`s3://key:secret@b/t`"), _source("spark_catalog.Shop.`t`")
    ('s3://b/t', 'spark_catalog.shop.t')
    """
    if "/" in written:
        return cleaned(parts_of(written, quotes="`")[-1] if "`" in written else written)
    return ".".join(backticked(part) if "." in part else part for part in parts_of(written.lower(), quotes="`"))


def with_metadata(row: CommitRow, metadata: Metadata) -> CommitRow:
    fields, settings = json.loads(metadata.schema_string)["fields"], metadata.configuration
    return with_schema(
        row._replace(
            retention_hours=_hours(settings.get("delta.deletedFileRetentionDuration"), 7 * 24),
            log_retention_hours=_hours(settings.get("delta.logRetentionDuration"), 30 * 24),
        ),
        [(field["name"], _type_of(field), field.get("nullable", True)) for field in fields],
        metadata.partition_columns,
        _statements(fields, settings),
    )


def _statements(fields: list[Any], settings: Mapping[str, str | None]) -> Iterator[str]:
    for field in fields:
        if expression := _mapping(field.get("metadata")).get("delta.generationExpression"):
            yield f"ALTER TABLE t ADD COLUMN {backticked(field['name'])} string GENERATED ALWAYS AS ({expression}\n)"
    for key, expression in sorted(settings.items()):
        if key.lower().startswith(_CONSTRAINT):
            yield f"ALTER TABLE t ADD CONSTRAINT {backticked(key[len(_CONSTRAINT) :])} CHECK ({expression}\n)"


def _type_of(field: Any) -> str:
    return str(_mapping(field.get("metadata")).get("__CHAR_VARCHAR_TYPE_STRING") or _spelled(field["type"]))


def _spelled(kind: Any) -> str:
    """A type as Spark's catalog prints it."""
    if isinstance(kind, str):
        return _TYPES.get(kind, kind)
    if kind["type"] == "struct":
        return f"struct<{','.join(field['name'] + ':' + _type_of(field) for field in kind['fields'])}>"
    if kind["type"] == "udt":
        return _spelled(kind["sqlType"])
    inner = (kind[key] for key in ("elementType", "keyType", "valueType") if key in kind)
    return f"{kind['type']}<{','.join(map(_spelled, inner))}>"


def _hours(interval: str | None, default: int) -> int | None:
    """The whole hours in a setting.

    >>> _hours("interval 1 week 2 days", 5), _hours(None, 5), _hours("soon", 5)
    (216, 5, None)
    """
    parts = re.findall(rf"(\d{{1,9}})\s*({'|'.join(_HOURS)})", (interval or "").lower())
    return int(sum(int(count) * _HOURS[unit] for count, unit in parts)) if parts else None if interval else default
