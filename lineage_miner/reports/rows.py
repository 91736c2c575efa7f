"""Rows as JSON, CSV, a table or a tree."""

from __future__ import annotations

import csv
import io
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime
from functools import cache
from itertools import starmap
from typing import Any

import msgspec
from rich import box
from rich.table import Table
from rich.text import Text

from lineage_miner.core.model import DECLARED, SQL_CODE
from lineage_miner.core.wording import printable, without_formulas

Row = dict[str, Any]
Line = list[tuple[str, str]]
"""Texts, each with its style. Rich's own layouts are too slow for answers of a hundred thousand lines."""
_DESIGNED = {
    (SQL_CODE, False): "  (in code only)",
    (DECLARED, False): "  (declared)",
    (DECLARED, True): "  (declared, review overdue)",
}


def _iso(value: date) -> str:
    return value.isoformat().replace("+00:00", "Z")


def as_json(data: object) -> str:
    try:
        return msgspec.json.format(json.dumps(data, default=_iso), indent=2)  # `json` indents five times slower
    except msgspec.DecodeError:  # half a surrogate pair
        return json.dumps(data, default=_iso, indent=2)


def as_csv(rows: list[Row], columns: Sequence[str], multiline: Collection[str] = ()) -> str:
    """The rows under a header, which is `columns` if there are none."""
    header = list(rows[0] if rows else columns)
    kept = [place for place, name in enumerate(header) if name in multiline]
    return delimited([header, *([row[name] for name in header] for row in rows)], ",", kept)


def delimited(rows: Iterable[Iterable[Any]], separator: str, multiline: Collection[int] = ()) -> str:
    """CSV or TSV in which every text stays text. Only the cells at the `multiline` places keep their line breaks."""

    @cache
    def guarded(text: str, keeps_lines: bool) -> str:
        return without_formulas("\n".join(map(printable, text.split("\n") if keeps_lines else [text])), separator)

    def cell(place: int, value: Any) -> Any:
        if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(item, dict) for item in value)):
            value = json.dumps(value, default=_iso)
        value = " ".join(value) if isinstance(value, list) else _iso(value) if isinstance(value, date) else value
        return guarded(value, place in multiline) if isinstance(value, str) else value

    output = io.StringIO()
    csv.writer(output, delimiter=separator, lineterminator="\n").writerows(
        starmap(cell, enumerate(row)) for row in rows
    )
    return output.getvalue()


def _shown(value: Any) -> Text:
    if isinstance(value, datetime):
        return Text(f"{value:%Y-%m-%d %H:%M}")
    if isinstance(value, bool):
        return Text("yes" if value else "")
    if isinstance(value, int):
        return Text(f"{value:,}")
    return Text(printable(", ".join(value) if isinstance(value, list) else "" if value is None else str(value)))


def as_table(rows: list[Row], columns: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    shown = [column for column in columns if any(row[column] not in (None, "", [], False) for row in rows)] or columns
    for column in shown:
        is_number = bool(rows) and type(rows[0][column]) is int
        table.add_column(column.replace("_", " "), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(_shown(row[column]) for column in shown))
    return table


def dotted(asset: str, column: str | None) -> str:
    return f"{asset}.{column}" if column else asset


def as_tree(root: str, rows: list[Row]) -> Iterator[Line]:
    """Each thing once, under the neighbour through which it is nearest, and by name alone under the others."""
    children: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        children[row["via"]].append(row)
    for row in rows:
        for other in row["also_via"]:
            children[other].append({"repeats": dotted(row["asset"], row["column"])})

    def below(name: str, indent: str) -> Iterator[tuple[Row, str, bool]]:
        return ((row, indent, place == 0) for place, row in enumerate(reversed(children.pop(name, ()))))

    yield [(root, "bold")]
    pending = list(below(root, ""))
    while pending:
        row, indent, is_last = pending.pop()
        branch = (indent + ("└── " if is_last else "├── "), "dim")
        if "repeats" in row:
            yield [branch, (f"{row['repeats']}  (shown elsewhere)", "dim")]
            continue
        label = dotted(row["asset"], row["column"])
        note = ": ".join(part for part in (row["how"], row["expression"]) if part)
        yield [
            branch,
            (label, ""),
            ("  (dormant)" if row["dormant"] else "", "yellow"),
            (_DESIGNED.get((row["designed"], row["overdue"]), ""), "red" if row["overdue"] else "cyan"),
            (f"  (hint, {row['confidence']:.0%})" if "confidence" in row else "", "magenta"),
            (f"  {note}" if note else "", "dim"),
        ]
        pending += below(label, indent + ("    " if is_last else "│   "))


def written_by(run: Row) -> str:
    """What a run wrote, as far as that is known.

    >>> written_by({"rows_written": 1200, "data_version": "7"}), written_by({})
    ('rows written: 1,200, version: 7', '')
    """
    rows, version = run.get("rows_written"), run.get("data_version")
    return ", ".join([f"rows written: {rows or 0:,}"] * (rows is not None) + [f"version: {version}"] * bool(version))


def ran_by(run: Row) -> str | None:
    """The Spark application behind a run or a change, with its user and its call site where they are known.

    >>> ran_by({"application": "refine", "account": "etl", "call_site": "save at refine.py:41"})
    'application refine, as etl (save at refine.py:41)'
    """
    if not run.get("application"):
        return None
    user, site = run["account"], run["call_site"]
    return f"application {run['application']}" + f", as {user}" * bool(user) + f" ({site})" * bool(site)
