"""Reading an export a column at a time. Any row with something odd about it is left to `RowReader`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.config import Source
from lineage_miner.core.errors import InputError
from lineage_miner.core.model import QUERY_LOG
from lineage_miner.sources.exports import Export, RowReader, tag_of
from lineage_miner.sources.formats import NULLS, cell_text
from lineage_miner.sources.records import (
    MAX_BATCH_BYTES,
    Batch,
    Results,
    SetAside,
    UnreadableError,
    array_of,
    distinct,
    in_batches,
    longest_whole_text,
    rows_written,
)
from lineage_miner.sources.times import Clock, RepeatedTime, in_true_order

_NULLS = pa.array(sorted(NULLS))
_SETTING = ("account", "role", "client", "catalog", "schema")


def read_columns(
    export: Export, header: tuple[str, ...], pieces: Iterable[list[pa.Array]], source: Source, clock: Clock
) -> Iterator[Batch | SetAside]:
    """What `Export.read` gives, in some order. Each piece is the rows' lines, and then their cells as text."""
    reader = RowReader(export, header, source, clock)
    parts = chain.from_iterable(map(_in_parts, pieces))
    for lines, *cells in parts:
        if source.timezone and _has_repeated_hour(reader, cells):  # the rows around it show which half is which
            rest = (_one_by_one(reader, part[0], part[1:]) for part in chain([[lines, *cells]], parts))
            yield from in_batches(in_true_order(chain.from_iterable(rest), source))
            return
        if not reader.has_extras:
            columns, dialects = _columns(reader, cells)
            for dialect in dialects.drop_null().unique().to_pylist():
                whole, is_own = columns | {"line": lines}, pc.equal(dialects, dialect)
                is_all = is_own.true_count == len(lines)
                yield Batch(dialect, None, whole if is_all else {n: c.filter(is_own) for n, c in whole.items()})
            lines, *cells = (column.filter(dialects.is_null()) for column in (lines, *cells))
        yield from in_batches(_one_by_one(reader, lines, cells))


def _one_by_one(reader: RowReader, lines: pa.Array, cells: list[pa.Array]) -> Results:
    rows = zip(*(column.to_pylist() for column in (lines, *cells)), strict=True)
    return (reader.result(line, values) for line, *values in rows)


def _has_repeated_hour(reader: RowReader, cells: list[pa.Array]) -> bool:
    times = reader.cells([*cells, pa.nulls(0, pa.string())])[1]
    zoneless = times.filter(pc.invert(pc.utf8_is_decimal(times))).unique().to_pylist()
    return any(isinstance(_or_none(reader.clock.read, time), RepeatedTime) for time in zoneless)


def _in_parts(piece: list[pa.Array]) -> Iterator[list[pa.Array]]:
    if len(piece[0]) < 2 or sum(column.nbytes for column in piece) <= MAX_BATCH_BYTES:
        yield piece
        return
    for half in (slice(len(piece[0]) // 2), slice(len(piece[0]) // 2, None)):
        yield from _in_parts([column[half] for column in piece])


def _settings(reader: RowReader, cells: list[pa.Array]) -> list[pa.Array]:
    """Outcome, dialect, account, role, client, catalog and schema. All are null unless the first two are known."""
    rows, indexes = distinct(*cells)
    read = (_or_none(reader.setting, *row) or (None,) for row in rows)
    known = [(outcome.value, *rest) if outcome else (None,) * (2 + len(_SETTING)) for outcome, *rest in read]
    return [array_of(values, pa.string()).take(indexes) for values in zip(*known, strict=True)]


def _columns(reader: RowReader, cells: list[pa.Array]) -> tuple[dict[str, pa.Array], pa.Array]:
    """The records' columns, and the dialect of each plain row. For the other rows the columns mean nothing."""
    nothing = pa.nulls(len(cells[0]), pa.string())
    text, time, id_, sequence, connection, *steady, tag, workload = reader.cells([*cells, nothing])
    outcome, dialect, *setting = _settings(reader, steady)
    at, account, counter = _times(reader.clock, time), setting[0], pc.coalesce(sequence, id_)
    is_key = pc.and_(id_.is_valid(), reader.export.ids_are_unique)
    counts = [cells[place] for place in reader.counts]
    columns = {
        **dict(zip(_SETTING, setting, strict=True)),
        **dict.fromkeys(("gap_reason", "gap_detail", "logged_as", "literals"), nothing),
        "text": text,
        "at": at,
        "outcome": outcome,
        "identity": _identities(is_key, id_, at, connection, account),
        "id": pc.if_else(is_key, id_, None),
        "has_id": id_.is_valid(),
        "connection": connection,
        "has_session_id": connection.is_valid(),
        "sequence": pc.if_else(pc.match_substring_regex(counter, r"^\d{1,18}$"), counter, None).cast(pa.int64()),
        "tag": _for_distinct(tag_of, pa.string(), tag, workload),
        "facts": _for_distinct(_rows_written, pa.string(), *counts) if counts else nothing,
        "method": pa.repeat(QUERY_LOG, len(text)),
    }
    signs = [at.is_valid(), _is_whole(text, reader.limit), *map(_is_clean, (id_, sequence, connection))]
    if odd := reader.export.odd_texts:
        signs.append(pc.invert(pc.match_substring_regex(text, odd.pattern)))
    return columns, pc.if_else(reduce(pc.and_, signs), dialect, None)


def _or_none(read: Callable[..., Any], *cells: str | None) -> Any:
    try:
        return read(*cells)
    except (UnreadableError, InputError):
        return None


def _for_distinct(read: Callable[..., Any], kind: pa.DataType, *columns: pa.Array) -> pa.Array:
    rows, indexes = distinct(*columns)
    return array_of([_or_none(read, *row) for row in rows], kind).take(indexes)


def _rows_written(*cells: str | None) -> str | None:
    return rows_written(*map(cell_text, cells))


def _times(clock: Clock, times: pa.Array) -> pa.Array:
    if clock.takes_micros and pc.match_substring_regex(times, r"^[1-9]\d{15}$").true_count == len(times):
        return times.cast(pa.int64())
    return _for_distinct(lambda cell: (text := cell_text(cell)) and clock.read(text), pa.int64(), times)


def _identities(is_key: pa.Array, id_: pa.Array, at: pa.Array, connection: pa.Array, account: pa.Array) -> pa.Array:
    if is_key.true_count == len(is_key):
        return pa.repeat("", len(is_key))
    seconds = pa.array(at.fill_null(0).to_numpy() // 1_000_000).cast(pa.string())
    with_id = pc.binary_join_element_wise(id_, seconds, " ")
    without = (at.cast(pa.string()), connection.fill_null("None"), account.fill_null("None"))
    return pc.if_else(is_key, "", pc.coalesce(with_id, pc.binary_join_element_wise(*without, " ")))


def _is_whole(texts: pa.Array, limit: int | None) -> pa.Array:
    """No word for an empty cell has five letters, and the mark of withheld text opens with a bracket."""
    has_word = pc.match_substring_regex(texts, "^[^<]*?[A-Za-z]{5}")
    return pc.and_(has_word, pc.less_equal(pc.binary_length(texts), longest_whole_text(limit))).fill_null(False)


def _is_clean(keys: pa.Array) -> pa.Array:
    """Printable ASCII, with no blank to trim and no sign of a floating-point number."""
    is_as_written = pc.and_not(pc.match_substring_regex(keys, r"^[!-*,-~]+$"), pc.ends_with(keys, ".0"))
    return pc.and_not(is_as_written, pc.is_in(keys, _NULLS)).fill_null(True)
