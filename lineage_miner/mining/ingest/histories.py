"""From the files of tables' histories to the store's `table_histories`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from pyspark.sql import functions as F

from lineage_miner.assets.locations import cleaned
from lineage_miner.collect.catalog import masked
from lineage_miner.collect.histories import NOT_UNDERSTOOD, SPARK, row_in
from lineage_miner.core.errors import InputError
from lineage_miner.core.model import DAY, Gap, Reason
from lineage_miner.core.wording import counted
from lineage_miner.mining.update import StoreUpdate
from lineage_miner.mining.upkeep.pseudonyms import Pseudonyms
from lineage_miner.parse.ir import decode
from lineage_miner.parse.sql.sandbox import SANDBOX
from lineage_miner.sources.catalog_rows import HISTORIES
from lineage_miner.sources.catalogs import ExportFile
from lineage_miner.sources.files import about
from lineage_miner.store.frames import day_number, frame_of
from lineage_miner.store.tables import LISTINGS, CommitRow

_CONTENT = CommitRow._fields[:-2]
_LATEST, _LARGEST = 2**57, 2**63


def is_history(file: ExportFile) -> bool:
    return file.entries[0].object_type == HISTORIES


def rows_in(files: Iterable[ExportFile]) -> list[CommitRow]:
    """The rows of some files, masked again. Refuses a file that is cut short."""
    rows = [row for file in files for row in _rows(file)]
    texts = sorted({row.definition for row in rows if row.definition})
    analyses = SANDBOX.analyses((masked(text, SPARK) or NOT_UNDERSTOOD, SPARK) for text in texts)
    kept: dict[str | None, str] = {
        text: NOT_UNDERSTOOD if any(map(_is_too_complex, decode(effects))) else shape
        for text, (shape, effects) in zip(texts, analyses, strict=True)
    }
    return [row._replace(location=cleaned(row.location), definition=kept.get(row.definition)) for row in rows]


def _is_too_complex(effect: object) -> bool:
    return isinstance(effect, Gap) and effect.reason in (Reason.TOO_COMPLEX, Reason.INTERNAL_ERROR)


def _rows(file: ExportFile) -> Iterator[CommitRow]:
    head, *lines = (entry.definition for entry in file.entries)
    with about(file.name):
        if head.strip() != json.dumps({HISTORIES: len(lines)}):
            raise InputError("these tables' histories are cut short or filtered. Remove the file, and collect again.")
        for row in map(row_in, lines):
            if not 0 <= row.at < _LATEST or any(type(value) is int and abs(value) >= _LARGEST for value in row):
                raise InputError(
                    "a number in these tables' histories is too large. Remove the file, and collect again."
                )
            yield row._replace(file=file.name)


def add_histories(update: StoreUpdate, files: list[ExportFile], pseudonyms: Pseudonyms) -> str:
    """Store the rows that the store lacks, and return a note on them."""
    draft, rows = update.draft, rows_in(files)
    latest = {row.location: row for row in sorted(rows, key=lambda row: row.at) if row.kind in LISTINGS}
    update.warnings += (f"The history of {at} is a gap: {row.problem}" for at, row in latest.items() if row.problem)
    read = pseudonyms.applied(frame_of(draft.spark, CommitRow, rows), CommitRow)
    stored, key = draft.read("table_histories"), F.xxhash64(F.to_json(F.struct(*_CONTENT))).alias("key")
    near = stored.where(F.unix_micros("at") >= min((row.at for row in rows), default=_LATEST)).select(key)
    unknown = read.select("*", key).dropDuplicates(["key"]).join(near, "key", "left_anti").drop("key")
    if (new := draft.materialize_if_any("new_commits", unknown)) is None:
        return "The tables' histories have nothing new."
    defined = F.when(F.col("columns").isNotNull(), F.struct("at", "kind"))
    by_table = new.groupBy("location").agg(
        F.min(day_number("at")).alias("day"),
        F.min(defined).alias("first"),
        F.count_distinct(F.when(~F.col("kind").isin(*LISTINGS), F.col("version"))).alias("commits"),
    )
    # A table's first known definition holds for the past too, unless the table was made with it.
    reaches_back = F.expr("coalesce(first.at < earlier.at, first.kind != 'creation')")
    tables = by_table.join(stored.groupBy("location").agg(F.min(defined).alias("earlier")), "location", "left")
    [(day, is_past, count, commits)] = tables.agg(
        F.min("day"), F.max(reaches_back), F.count("*"), F.sum("commits")
    ).collect()
    draft.append("table_histories", new.withColumn("mined_at", draft.mined_at))
    update.invalidate_from(None if is_past else min(day, draft.started_at // DAY))
    return f"Read {counted(commits, 'new commit')} in the histories of {counted(count, 'table')}."
