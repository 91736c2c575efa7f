"""Logs to slim rows, one for each statement. Raw text goes no further than this."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from hashlib import blake2b
from itertools import groupby, islice, repeat
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession

from lineage_miner.config import Source
from lineage_miner.dialects import DIALECTS, SPARK_PLAN
from lineage_miner.errors import InputError
from lineage_miner.identity import Labeller, Rule
from lineage_miner.mining import event_logs
from lineage_miner.mining.inputs import as_text, brought_together, file_lines, texts, typed_rows
from lineage_miner.mining.python import Rows, map_rows
from lineage_miner.model import Gap, Outcome, Time, content_id
from lineage_miner.sources.files import EVENTS, about
from lineage_miner.sources.layouts import Layout, check_sample
from lineage_miner.sources.records import Record, SetAside
from lineage_miner.sources.registry import table_format
from lineage_miner.sources.spark.applications import records_in
from lineage_miner.sources.tables import Row
from lineage_miner.sql.text.shaper import Shaper

_BATCH_RECORDS = 2048
_MAX_SHAPES_REMEMBERED = 2_000_000
_SAMPLE_ROWS = 50
_RAN = (Outcome.SUCCEEDED, Outcome.STARTED)
_DIALECT, _TEXT = attrgetter("dialect"), attrgetter("text")
FATAL = "fatal"


class Incoming(NamedTuple):
    """A statement. With a `rule`, a count of records that were set aside; with the rule FATAL, why reading stopped."""

    file: str
    rule: str | None = None
    records: int = 1
    key: str | None = None
    key_is_unique: bool | None = None
    at: Time | None = None
    line: int | None = None
    sequence: int | None = None
    length: int | None = None
    """Of its text, in a file that could end in the middle of it."""
    dialect: str | None = None
    shape_id: int | None = None
    shape: str | None = None
    """Only with its first statement in each partition."""
    outcome: str | None = None
    gap_reason: str | None = None
    gap_detail: str | None = None
    connection: str | None = None
    has_session_id: bool | None = None
    account: str | None = None
    role: str | None = None
    client: str | None = None
    labels: str | None = None
    person: str | None = None
    catalog: str | None = None
    schema: str | None = None
    method: str | None = None
    facts: str | None = None
    system: str | None = None


def read_logs(
    spark: SparkSession, source: Source, layout: Layout, paths: list[str], rules: tuple[Rule, ...]
) -> DataFrame:
    if layout == EVENTS:

        def read_events(rows: Rows) -> Iterator[tuple[Any, ...]]:
            slimmer = _Slimmer(rules, source.system, may_be_cut=False)
            for log, chunks in event_logs.opened(rows):
                yield from slimmer.rows(log, records_in(chunks, source.database))

        return map_rows(event_logs.pieces(spark, paths), read_events, Incoming)

    if layout.is_text:

        def read_text(rows: Rows) -> Iterator[tuple[Any, ...]]:
            slimmer = _Slimmer(rules, source.system, may_be_cut=True)
            for file, first_line, lines in texts(rows):
                yield from slimmer.rows(file, layout.records(lines, source, first_line))

        return map_rows(file_lines(spark, layout, paths), read_text, Incoming)

    frame, file, order = typed_rows(spark, source, layout, paths)
    with about(paths[0] if paths else source.label):
        table = table_format(frame.columns, source)
        header = tuple(table.columns(frame.columns, source))
        frame = frame.select(file, order, *as_text(frame, list(header)))
        sample = [Row(row[1], header, list(row[2:])) for row in frame.head(_SAMPLE_ROWS)]
        layout = layout.holding(table, sample, source)
        check_sample(table.read(sample, source, layout.clock(source)))
    frame = brought_together(frame, [2 + header.index(name) for name in table.together(header)])

    def read_table(rows: Rows) -> Iterator[tuple[Any, ...]]:
        slimmer, clock = _Slimmer(rules, source.system, may_be_cut=False), layout.clock(source)
        for name, members in groupby(rows, itemgetter(0)):
            cells = map(partial(tuple.__new__, Row), ((line, header, values) for _, line, *values in members))
            file = unquote(name) if layout.container == "parquet" else name
            yield from slimmer.rows(file, table.read(cells, source, clock))

    return map_rows(frame, read_table, Incoming)


@lru_cache(maxsize=131_072)
def shape_id(dialect: str, shape: str, system: str | None = None) -> int:
    return content_id(f"{dialect}{f' of {system}:' if system else ''} {shape}".encode())


@cache
def _shaper(dialect: str) -> Shaper:
    """A worker outlives its tasks, and each task meets mostly the same shapes."""
    return Shaper(DIALECTS[dialect])


class _Slimmer:
    def __init__(self, rules: tuple[Rule, ...], system: str | None, *, may_be_cut: bool) -> None:
        self._system = system
        self._labeller = Labeller(rules)
        self._may_be_cut = may_be_cut
        self._sent: set[int] = set()

    def rows(self, file: str, results: Iterable[Record | SetAside]) -> Iterator[tuple[Any, ...]]:
        set_aside: Counter[str] = Counter()
        results = iter(results)
        try:
            while batch := list(islice(results, _BATCH_RECORDS)):
                records = [result for result in batch if isinstance(result, Record)]
                if len(records) < len(batch):
                    set_aside.update(result.rule for result in batch if isinstance(result, SetAside))
                for dialect in set(map(_DIALECT, records)):
                    same = [record for record in records if record.dialect == dialect]
                    written = [text if text.isascii() else _encodable(text) for text in map(_TEXT, same)]
                    shapes = written if dialect == SPARK_PLAN.name else _shaper(dialect).shapes(written)
                    yield from map(self._row, repeat(file), same, shapes)
        except (InputError, EOFError, zlib.error) as error:
            yield Incoming(file, FATAL, gap_detail=str(error))
        yield from (Incoming(file, rule, count) for rule, count in set_aside.items())

    def _row(self, file: str, record: Record, shape: str | Gap) -> tuple[Any, ...]:
        key = record.id or _content_key(record, shape)
        if record.stated:
            record, shape = record.with_shape(shape)
        (
            text, at, line, dialect, outcome, _, _, connection, account, role, client, catalog, schema, gap, has_id,
            sequence, tag, has_session_id, _, facts, method, system,
        ) = record  # fmt: skip
        ran, id_, new_shape = outcome in _RAN, None, None
        if self._system:  # two servers may count from the same number
            key, system = f"{self._system}:{key}", self._system
        if isinstance(shape, Gap):
            outcome, gap = (Outcome.LOST, shape) if ran else (outcome, gap)
        elif ran or outcome is Outcome.FAILED:
            id_ = shape_id(dialect, shape, system)
            if ran and id_ not in self._sent:
                if len(self._sent) > _MAX_SHAPES_REMEMBERED:
                    self._sent.clear()
                self._sent.add(id_)
                new_shape = shape
        labels, person = self._labeller.read(text, tag, dialect)
        return (
            file, None, 1, key, has_id, at, line, sequence, len(text) if self._may_be_cut else None, dialect, id_,
            new_shape, outcome._value_, gap and gap.reason.value, gap and gap.detail, connection, has_session_id,
            account, role, client, labels, person, catalog, schema, method, facts, system,
        )  # fmt: skip


def _content_key(record: Record, shape: str | Gap) -> str:
    has_secrets = isinstance(shape, str) and shape[:5].lower() in ("creat", "alter")
    text = shape if has_secrets else record.text  # even a hash of a short password would give it away
    return blake2b(f"{record.identity} {text}".encode(errors="replace"), digest_size=12).hexdigest()


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()
