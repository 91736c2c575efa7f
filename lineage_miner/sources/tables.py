"""Rows of CSV and JSON files, as people and programs really save them."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple

import msgspec

from lineage_miner.sources.records import UnreadableError

MAX_FIELD_LENGTH = 256 * 1024 * 1024
_MAX_TITLE_LINES = 30
_NULL_MARKS = ("\\N", "\\\\N")
NULLS = frozenset(("", "NULL", "null", "None", "NaN", "nan", "NaT", "<NA>", "#N/A"))
_NULL_MARK = re.compile(r"(?:^|(?<=[,;|\t]))\\N(?=[,;|\t\n]|$)")
_ESCAPE = re.compile(r"\\([nrt0'\\])")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "0": ""}
_ENVELOPES = ("QueryExecutions", "jobs", "entries", "events", "res")
_OPENS_ENVELOPE = re.compile(rf'"(?:{"|".join(_ENVELOPES)}|data)"\s*:\s*\[(?=\s*\{{)')
_MAX_ENVELOPE_HEAD = 16_384
_SURROGATES = re.compile(r"(\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)
_BETWEEN = re.compile(r"[\s,\[\]]*")

Quoting = Literal["doubled", "backslashed", "unquoted", "escaped"]
"""`escaped` is the tab-separated text of ClickHouse, MySQL and PostgreSQL, with `\\n` for a line break."""


class Row(NamedTuple):
    line: int
    header: tuple[str, ...]
    values: list[Any] | UnreadableError
    """For an unreadable row, the header holds its content."""


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A column's name, whatever its letter case, quotes and spacing."""
    return re.sub(r"[\W_]+", "", name).lower()


def cell_text(value: Any) -> str | None:
    """None for an empty cell, however the exporting program spelt that."""
    text = value.strip() if isinstance(value, str) else str(value)
    return None if text in NULLS else text


@dataclass(frozen=True)
class CsvStyle:
    delimiter: str = ","
    quoting: Quoting = "doubled"
    title_lines: int = 0
    padded: bool = True
    """Whether a blank after a separator is no part of the next cell."""

    def records(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str] | None]]:
        """Each record with the line that it starts on; None for one whose quotes are broken."""
        csv.field_size_limit(MAX_FIELD_LENGTH)
        lines = islice(lines, self.title_lines, None)
        if self.quoting == "escaped":
            yield from enumerate(map(_unescaped_cells, lines), self.title_lines + 1)
            return
        reader = csv.reader(
            (_NULL_MARK.sub("", line) for line in lines) if self.quoting != "doubled" else lines,
            delimiter=self.delimiter,
            doublequote=self.quoting == "doubled",
            escapechar=None if self.quoting == "doubled" else "\\",
            quoting=csv.QUOTE_NONE if self.quoting == "unquoted" else csv.QUOTE_MINIMAL,
            skipinitialspace=self.padded,
            strict=True,
        )
        while True:
            line = self.title_lines + reader.line_num + 1
            try:
                yield line, next(reader)
            except StopIteration:
                return
            except csv.Error:
                yield line, None


def _unescaped_cells(line: str) -> list[str]:
    cells = line.removesuffix("\n").split("\t")
    return [
        "" if cell == "\\N" else _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), cell) for cell in cells
    ]


def csv_rows(lines: Iterable[str], style: CsvStyle) -> Iterator[Row]:
    records = style.records(lines)
    names = next(records, (0, None))[1] or []
    header = tuple(name.strip() for name in names)
    while header and not header[-1]:
        header = header[:-1]
    for line, values in records:
        if values is None:
            yield Row(line, (f"line {line}",), UnreadableError("its quotes do not pair up"))
        elif values == names or not "".join(values).strip():  # files joined end to end repeat their header
            continue
        elif len(values) < len(header) or any(values[len(header) :]):
            yield Row(line, tuple(values), UnreadableError(f"it has {len(values)} fields, not {len(header)}"))
        else:
            yield Row(line, header, [None if value in _NULL_MARKS else value for value in values])


def csv_style(lines: list[str], header_score: Callable[[list[str]], int]) -> tuple[CsvStyle, tuple[str, ...]] | None:
    """The style and header of a file, from its first lines. The score counts the names that a header should have."""
    candidates = [
        (header_score(names), -number, len(names), delimiter, names)
        for number, line in enumerate(lines[:_MAX_TITLE_LINES])
        for delimiter in ",;\t|"
        if len(names := next(CsvStyle(delimiter).records([line]), (0, None))[1] or []) > 1
    ]
    if not candidates:
        return None
    _, number, _, delimiter, names = max(candidates)

    def faults(style: CsvStyle) -> int:
        # The sample may end inside its last record, which no style is to blame for.
        broken = [isinstance(row.values, UnreadableError) for row in csv_rows(lines, style)]
        return sum(broken[:-1]) if not all(broken) else len(lines)

    quotings: tuple[Quoting, ...] = ("doubled", "backslashed", "unquoted")
    text = "".join(lines[-number:])
    if delimiter == "\t" and re.search(r"\\[n']", text) and not re.search(r'(?m)(?:^|\t)"', text):
        quotings = ("escaped", *quotings)
    padded = f"{delimiter} " in lines[-number] or f'{delimiter} "' in text[:10_000]
    styles = [CsvStyle(delimiter, quoting, -number, padded) for quoting in quotings]
    return min(styles, key=faults), tuple(name.strip() for name in names)


def holds_json(line: str) -> bool:
    """False for an empty line, and for the comments and fences that people put around JSON lines."""
    return bool(line.strip()) and not line.startswith(("#", "//", "```"))


def json_rows(lines: Iterable[str], first_line: int = 1) -> Iterator[Row]:
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    for number, line in enumerate(lines, first_line):
        try:
            row: object = decode(line)
        except (msgspec.DecodeError, RecursionError):
            row = _loosely(line)
        if isinstance(row, dict):
            yield Row(number, tuple(row), list(row.values()))
        elif holds_json(line):
            yield Row(number, (line,), UnreadableError("it is not a JSON object"))


def encodable_json(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return _SURROGATES.sub(lambda found: found[0] if found[1] else r"\ufffd", text)


def _loosely(line: str) -> object:
    """With Python's NaN, or with a comma left over from an array."""
    try:
        return json.loads(encodable_json(line).lstrip("\ufeff").rstrip().removesuffix(","))
    except (ValueError, RecursionError):
        return None


def is_envelope(keys: Iterable[str]) -> bool:
    """Whether an object is an API's answer, with the rows in a list inside it."""
    names = set(keys)
    return len(names) < 8 and (not names.isdisjoint(_ENVELOPES) or {"meta", "data"} <= names)


def json_document_rows(lines: Iterable[str]) -> Iterator[Row]:
    """An array of objects, an envelope, or objects that each span several lines. The file is held in memory."""
    for number, found in enumerate(_objects(encodable_json("".join(lines))), 1):
        if isinstance(found, dict):
            yield Row(number, tuple(found), list(found.values()))
        else:
            yield Row(number, (str(found),), UnreadableError("the JSON is broken from here on"))


def _objects(text: str) -> Iterator[object]:
    decoder, index = json.JSONDecoder(), 0
    while (skipped := _BETWEEN.match(text, index)) and (index := skipped.end()) < len(text):
        try:
            found, index = decoder.raw_decode(text, index)
        except (ValueError, RecursionError):
            if opening := _OPENS_ENVELOPE.search(text, index, index + _MAX_ENVELOPE_HEAD):  # one that is cut short
                index = opening.end()
                continue
            found = None
        if not isinstance(found, dict):
            yield text[index : index + 1000]
            return
        lists = [found[key] for key in (*_ENVELOPES, "data") if isinstance(found.get(key), list)]
        yield from lists[0] if lists and is_envelope(found) else [found]
