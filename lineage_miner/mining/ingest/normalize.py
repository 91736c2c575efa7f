"""Turns records into one small row for each statement. Raw text goes no further than this."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.attribution import Labeller, Rule
from lineage_miner.attribution.secrets import without_secrets
from lineage_miner.core.dialects import DIALECTS, SPARK_PLAN
from lineage_miner.core.errors import InputError
from lineage_miner.core.model import Gap, JsonWithNames, Outcome, ProseWithNames, Time, Who, content_id
from lineage_miner.core.secret_key import Key
from lineage_miner.parse.digests import computes_rows, digests_of
from lineage_miner.parse.sql.text.batch import Shaper
from lineage_miner.sources.records import Batch, SetAside, distinct
from lineage_miner.store.frames import as_batch
from lineage_miner.store.schemas import arrow_schema

FATAL, WARNING, SERVER_LOG, HOSTED_LOG, EXPORT = "fatal", "warning", "server_log", "hosted_log", "catalog_export"
"""The rules of rows that describe a file: why reading stopped, what the user must hear, and what wrote it."""
_MAX_SHAPES_REMEMBERED = 2_000_000
_RAN = pa.array([Outcome.SUCCEEDED.value, Outcome.STARTED.value])


class StagedStatement(NamedTuple):
    """A statement. With a `rule`, a count of records that were set aside, or a note on a file."""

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
    gap_detail: ProseWithNames | None = None
    connection: str | None = None
    has_session_id: bool | None = None
    account: Who | None = None
    role: Who | None = None
    client: Who | None = None
    labels: JsonWithNames | None = None
    person: Who | None = None
    catalog: str | None = None
    schema: str | None = None
    method: str | None = None
    facts: JsonWithNames | None = None
    system: str | None = None
    logged_as: str | None = None
    stated_feeds: int | None = None
    digests: str | None = None


@lru_cache(maxsize=131_072)
def shape_id(dialect: str, shape: str, system: str | None = None) -> int:
    return content_id(f"{dialect}{f' of {system}:' if system else ''} {shape}".encode())


@cache
def _shaper(dialect: str) -> Shaper:
    """A worker's one shaper for a dialect. It outlives the tasks, which mostly meet the same shapes."""
    return Shaper(DIALECTS[dialect])


class Normalizer:
    def __init__(self, rules: tuple[Rule, ...], system: str | None, key: Key, *, may_be_cut: bool) -> None:
        self._secret = key.for_("statement ids")
        self._lasting_key = key if key.lasts else None
        self._system = system
        self._labeller = Labeller(rules)
        self._may_be_cut = may_be_cut
        self._sent: set[int] = set()

    def rows(self, file: str, results: Iterable[Batch | SetAside]) -> Iterator[pa.RecordBatch]:
        set_aside: Counter[str] = Counter()
        try:
            for result in results:
                if isinstance(result, SetAside):
                    set_aside[result.rule] += 1
                else:
                    yield self._normalized(file, result)
        except (InputError, EOFError, zlib.error) as error:
            yield as_batch([StagedStatement(file, FATAL, gap_detail=str(error))], StagedStatement)
        if set_aside:
            yield as_batch([StagedStatement(file, rule, count) for rule, count in set_aside.items()], StagedStatement)

    def _normalized(self, file: str, batch: Batch) -> pa.RecordBatch:
        columns, system = dict(batch.columns), self._system or batch.system
        texts, schema = columns["text"], arrow_schema(StagedStatement)
        shapes, indexes = _shapes(texts, batch.dialect)
        keys = _keys(batch, self._secret)
        columns["digests"] = digests_in(batch, shapes, indexes, self._lasting_key)
        if batch.stated:
            shapes, indexes, columns = _with_stated(batch._replace(columns=columns), shapes, indexes)
        clients, places = distinct(columns["client"])
        columns["client"] = pa.array([name and without_secrets(name) for (name,) in clients], pa.string()).take(places)
        columns["labels"], columns["person"] = self._labeller.read_all(texts, columns["tag"], batch.dialect)
        columns |= self._shaped(columns, shapes, indexes, batch.dialect, system)
        # Two servers may count from the same number.
        columns["key"] = pc.binary_join_element_wise(self._system, keys, ":") if self._system else keys
        columns |= {"key_is_unique": columns["has_id"]} | (
            {"length": pc.utf8_length(texts)} if self._may_be_cut else {}
        )
        same = {"file": file, "records": 1, "dialect": batch.dialect, "system": system}
        arrays = [
            columns[name].cast(kind) if name in columns else pa.repeat(pa.scalar(same.get(name), kind), len(texts))
            for name, kind in zip(schema.names, schema.types, strict=True)
        ]
        return pa.record_batch(arrays, schema=schema)

    def _shaped(
        self, columns: dict[str, pa.Array], shapes: list[str | Gap], indexes: pa.Array, dialect: str, system: str | None
    ) -> dict[str, pa.Array]:
        """The columns of the shapes. A statement that ran has its own or is lost; one that failed has only the id."""
        ids = [None if isinstance(shape, Gap) else shape_id(dialect, shape, system) for shape in shapes]
        own_ids, outcomes = pa.array(ids, pa.int64()).take(indexes), columns["outcome"]
        ran = pc.is_in(outcomes, _RAN)
        shaped = {"shape_id": pc.if_else(pc.or_(ran, pc.equal(outcomes, Outcome.FAILED.value)), own_ids, None)}
        if (is_lost := pc.and_(ran, own_ids.is_null())).true_count:
            gaps = [(each.reason.value, each.detail) if isinstance(each, Gap) else (None, None) for each in shapes]
            for name, values in zip(("gap_reason", "gap_detail"), zip(*gaps, strict=True), strict=True):
                shaped[name] = pc.if_else(is_lost, pa.array(values, pa.string()).take(indexes), columns[name])
            shaped["outcome"] = pc.if_else(is_lost, Outcome.LOST.value, outcomes)
        if len(self._sent) > _MAX_SHAPES_REMEMBERED:
            self._sent.clear()
        rows = pc.indices_nonzero(pc.and_not(ran, is_lost)).to_numpy()
        used, firsts = np.unique(indexes.to_numpy()[rows], return_index=True)
        texts: list[str | Gap | None] = [None] * len(indexes)
        for index, row in zip(used.tolist(), rows[firsts].tolist(), strict=True):
            if ids[index] not in self._sent:
                self._sent.add(ids[index] or 0)
                texts[row] = shapes[index]
        return shaped | {"shape": pa.array(texts, pa.string())}


def _shapes(texts: pa.Array, dialect: str) -> tuple[list[str | Gap], pa.Array]:
    if dialect == SPARK_PLAN.name:  # its reader has shaped it
        encoded = texts.dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices
    return _shaper(dialect).encoded(texts)


def digests_in(batch: Batch, shapes: list[str | Gap], indexes: pa.Array, key: Key | None) -> pa.Array:
    """The digests of the statements whose literals can decide what an asset holds. No other text is looked at."""
    dialect, columns = DIALECTS[batch.dialect], batch.columns
    is_wanted = pa.array([isinstance(each, str) and computes_rows(each, dialect) for each in shapes], pa.bool_())
    wanted, digests = is_wanted.take(indexes), pa.nulls(len(indexes), pa.string())
    if not wanted.true_count:
        return digests
    rows, places = distinct(*(each.filter(wanted) for each in (columns["text"], indexes, columns["literals"])))
    found = [digests_of(text, str(shapes[index]), dialect, key, literals) for text, index, literals in rows]
    return pc.replace_with_mask(digests, wanted, pa.array(found, pa.string()).take(places))


def _keys(batch: Batch, secret: bytes) -> pa.Array:
    """The log's own ids, or else keyed hashes: with a plain one, a short literal could be guessed from its shape."""
    ids = batch.columns["id"]
    lacking = pc.equal(ids, "").fill_null(True)
    if not lacking.true_count:
        return ids
    contents = pc.binary_join_element_wise(*(batch.columns[name].filter(lacking) for name in ("identity", "text")), " ")
    keys = [blake2b(each, digest_size=12, key=secret).hexdigest() for each in contents.cast(pa.binary()).to_pylist()]
    return pc.replace_with_mask(ids, lacking, pa.array(keys, pa.string()))


def _with_stated(
    batch: Batch, shapes: list[str | Gap], indexes: pa.Array
) -> tuple[list[str | Gap], pa.Array, dict[str, pa.Array]]:
    shapes, places, is_recovered = list(shapes), indexes.to_pylist(), [False] * len(indexes)
    feeds: list[int | None] = [None] * len(indexes)
    for row, record in batch.stated:
        feeds[row] = sum(1 + len(flow.feeds) for flow in record.stated.flows) if record.stated else None
        told, shape = record.with_shape(shapes[places[row]])
        places[row], is_recovered[row] = len(shapes), told.gap != record.gap
        shapes.append(shape)
    recovered = {"outcome": Outcome.SUCCEEDED.value, "gap_reason": None, "gap_detail": None}
    columns = {
        name: pc.if_else(pa.array(is_recovered), value, batch.columns[name]) for name, value in recovered.items()
    }
    return shapes, pa.array(places), {**batch.columns, **columns, "stated_feeds": pa.array(feeds, pa.int64())}
