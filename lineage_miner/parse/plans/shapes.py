"""The shape of a plan: what it reads, computes and writes, with no literal and nothing of how Spark chose to run it.

@1 table spark_catalog.shop.orders
@2 path s3://lake/gross
overwrite @2
from @1
#1 @1 amount
#2 = (#1 * ?)
filter #1
set #2 gross
plan extended
names @1 status

`plan` says what the log showed: only the `physical` plan, the `logical` one that some commands print, or the
`extended` text; and `cut` if that lacks names. `names` is a column that the job names to no effect, and `maybe` one
that may have gone by a `*`. `through` is a relation that gives no rows itself, as a view, and `beneath` a table that
is reached only through a view. `creates` is for a write that makes its target if that is absent, and `clone` for one
that copies all the columns of its source. `fields` is about nested columns; see `field_lines`.

`joined left @2 #1=#3 #4` is a join, with the datasets on its right, its keys and its other conditions. `chooses` is
any other way of picking rows, such as a limit. `writers.py` has the lines that say how it writes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

from lineage_miner.assets.locations import ADDRESS
from lineage_miner.core.dialects import DIALECTS, Dialect
from lineage_miner.core.model import Gap, Reason, asset_name
from lineage_miner.parse.ir import Alias, Name
from lineage_miner.parse.plans.commands import Command
from lineage_miner.parse.plans.expressions import (
    CUT,
    LOST,
    Clause,
    Dataset,
    Direct,
    Joining,
    Mention,
    Query,
    Rows,
    Said,
    Seen,
    Shown,
    Value,
    behind,
)
from lineage_miner.parse.plans.fields import field_lines
from lineage_miner.parse.plans.literals import behind_lines
from lineage_miner.parse.plans.masking import INPUT
from lineage_miner.parse.plans.rewritten_rows import MATCHED_BY_NAME
from lineage_miner.parse.plans.scans import METADATA_COLUMN

_QUERY_LINE = re.compile(r"^(@\d+ query )(.*)", re.MULTILINE)
_NOT_NULL = f"isnotnull({INPUT})"
_OF_CHANGE_FEED = ("_change_type", "__is_cdc")


def shape_of(
    command: Command, rows: Rows, aliases: list[Alias], scanned: list[Value], *, is_extended: bool
) -> tuple[str, str | None]:
    """The shape of a plan's statement, which is empty for a query that reads no dataset; and a write's literals."""
    gaps = rows.gaps() | set(filter(None, [command.gap]))
    if command.verb == "fetch":  # rows from elsewhere hide no read
        gaps = {gap for gap in gaps if gap.reason not in (Reason.DRIVER_DATA, Reason.OPAQUE_CODE)}
        if not (rows.datasets() or _without_rows(rows) or gaps):
            return "", None
    elif any(not column.name for column in rows.columns):
        gaps |= set() if gaps else {CUT}
    lines = (writer := _Writer()).lines(command, rows, aliases, scanned if _hides_reads(gaps) else [], gaps)
    shape = "\n".join([*lines, *_printing(rows, is_extended=is_extended)])
    return shape, None if command.verb == "fetch" else behind_lines(writer.used)


def _hides_reads(gaps: set[Gap]) -> bool:
    """Whether some gap could hide the use of a column, and not only what becomes of those that are seen to be used."""
    return any(gap != MATCHED_BY_NAME for gap in gaps)


def _printing(rows: Rows, *, is_extended: bool) -> Iterator[str]:
    if is_extended or (Shown.ANALYSED in rows.facts and Shown.OPTIMISED not in rows.facts):
        named = behind(value for fact in rows.facts if isinstance(fact, Mention) for value in fact.values)
        is_cut = any(value.gap in (CUT, LOST) for value in named)
        yield f"plan {'extended' if is_extended else 'logical'}{' cut' * is_cut}"
    elif any(not isinstance(fact, Said) for fact in rows.facts):
        yield "plan physical"


def _without_rows(rows: Rows) -> list[Dataset]:
    """The relations that a plan names, and that are no source of its rows."""
    named = [fact.dataset for fact in rows.facts if isinstance(fact, Direct)]
    named += (each for fact in rows.facts if isinstance(fact, Seen) for each in (fact.view, *fact.tables))
    return sorted(set(named).difference(rows.datasets()), key=repr)


def with_queries(shape: str, rewrite: Callable[[str, Dialect], str]) -> str:
    """A plan's shape with the SQL that it sends to databases rewritten."""
    return _QUERY_LINE.sub(lambda line: line[1] + escaped(rewrite(unquote(line[2]), DIALECTS["ansi"])), shape)


def escaped(text: str, also: str = "") -> str:
    return re.sub(rf"[%\x00-\x1f\ud800-\udfff{also}]", lambda found: f"%{min(ord(found[0]), 63):02X}", text)


def _column(name: str) -> str:
    """A column's name with no literal in it. Spark names a column after its expression or its pivot value."""
    return escaped(ADDRESS.sub("?", name.lower()) if "@" in name else name.lower())


class _Writer:
    def __init__(self) -> None:
        self._datasets: dict[Dataset, str] = {}
        self._numbers: dict[Value, str] = {}
        self._definitions: dict[str, str] = {}
        """Equal expressions share a number, however often the plan computes them."""
        self.used: list[tuple[str, Value]] = []
        """Each line for a column or a clause, with its value."""

    def lines(
        self, command: Command, rows: Rows, aliases: list[Alias], scanned: list[Value], gaps: set[Gap]
    ) -> Iterator[str]:
        ends = (self._dataset(name) for name in (command.target, command.other) if name)
        head = [" ".join([command.verb, *ends]), *(f"column {_column(name)}" for name in command.columns)]
        head += ["creates"] * command.creates + ["clone"] * bool(command.original)
        head += [f"from {self._dataset(dataset)}" for dataset in sorted(rows.datasets(), key=repr)]
        head += [f"through {self._dataset(dataset)}" for dataset in _without_rows(rows)]
        head += [
            f"{'external' if alias.outlives else 'stored'} {self._dataset(alias.means)} {self._dataset(alias.name)}"
            for alias in sorted(aliases, key=repr)
        ]
        aside = _OF_CHANGE_FEED if any(column.name == _OF_CHANGE_FEED[1] for column in rows.columns) else ()
        columns = [c for c in rows.columns if not METADATA_COLUMN.fullmatch(c.name) and c.name not in aside]
        names = ["" if command.verb == "fetch" else _column(column.name) for column in columns]
        uses = [self._use("set", c.value, name) for c, name in zip(columns, names, strict=True)]
        uses += sorted({self._use(*clause) for clause in _clauses(rows)})
        reached = set(self._definitions)
        uses += sorted({f"unplaced {self._value(v)}" for v in scanned if self._definition(v) not in reached})
        uses += self._named(rows) + self._doings(rows)
        if not _hides_reads(gaps):  # what a gap hides may use any field
            uses += field_lines(rows, [column.value for column in columns], _clauses(rows), self._column_in_line)
        yield from (f"{number} {_described(dataset)}" for dataset, number in self._datasets.items())
        yield from head
        yield from (f"{number} {definition}" for definition, number in self._definitions.items())
        yield from (use for use in uses if use.startswith("set") or not use.endswith(" ?"))
        where = f", in a write to {asset_of(command.target)}" if command.target else ""
        yield from (f"gap {gap.reason.value} {escaped(gap.detail + where)}" for gap in sorted(gaps))

    def _doings(self, rows: Rows) -> list[str]:
        """The lines for what the job does beyond its edges."""
        lines = []
        for kind, side, conditions in (fact for fact in rows.facts if isinstance(fact, Joining)):
            numbers = {"=".join(map(self._value, values)) for values in conditions} - {"?"}
            lines.append(" ".join(["joined", kind, *map(self._dataset, side), *sorted(numbers)]))
        said = {f"{fact.word} {_column(fact.rest)}" for fact in rows.facts if isinstance(fact, Said)}
        return [*dict.fromkeys(lines), *sorted(said)]

    def _named(self, rows: Rows) -> list[str]:
        """The lines for the views and the columns that the job names beyond those that have a number."""
        mentions = [fact for fact in rows.facts if isinstance(fact, Mention)]
        views = [fact for fact in rows.facts if isinstance(fact, Seen)]

        def columns(roots: Iterable[Value]) -> set[str]:
            values = set(behind(roots))
            found = {(v.dataset, v.text) for v in values if v.dataset and self._definition(v) not in self._definitions}
            found |= {(seen.view, c.name) for seen in views for c in seen.columns if c.value in values and c.name}
            return {self._column_in_line(*column) for column in sorted(found, key=repr)}

        sure = columns([*rows.roots(), *(value for each in mentions if each.is_sure for value in each.values)])
        unsure = columns(value for each in mentions if not each.is_sure for value in each.values) - sure
        beneath = {(table, seen.view) for seen in views for table in seen.tables if Direct(table) not in rows.facts}
        return sorted(
            [f"names {column}" for column in sure]
            + [f"maybe {column}" for column in unsure]
            + [f"beneath {self._dataset(table)} {self._dataset(view)}" for table, view in beneath]
        )

    def _column_in_line(self, dataset: Dataset, name: str) -> str:
        return f"{self._dataset(dataset)} {_column(name)}"

    def _use(self, word: str, value: Value, name: str = "") -> str:
        self.used.append((line := f"{word} {self._value(value)} {name}".rstrip(" "), value))
        return line

    def _dataset(self, dataset: Dataset) -> str:
        return self._datasets.setdefault(dataset, f"@{len(self._datasets) + 1}")

    def _value(self, root: Value) -> str:
        for value in () if root in self._numbers else behind([root], self._numbers):
            is_known = value.dataset or any(self._numbers[inner] != "?" for inner in value.inputs)
            number = f"#{len(self._definitions) + 1}"
            self._numbers[value] = self._definitions.setdefault(self._definition(value), number) if is_known else "?"
        return self._numbers[root]

    def _definition(self, value: Value) -> str:
        if value.dataset:
            return f"{self._dataset(value.dataset)} {_column(value.text)}"
        numbers = [*(self._numbers.get(inner, "?") for inner in value.inputs), ""]
        return "= " + "".join(piece + number for piece, number in zip(value.text.split(INPUT), numbers, strict=False))


def _clauses(rows: Rows) -> list[Clause]:
    """The clauses less the IS NOT NULL that the optimiser adds for whatever is joined or compared."""
    clauses = [fact for fact in rows.facts if isinstance(fact, Clause) and not fact.value.is_constant]
    others = [c.value for c in clauses if c.value.text != _NOT_NULL and c.how in ("filter", "join")]
    used = set(behind(others))
    return [
        clause
        for clause in clauses
        if clause.value.text != _NOT_NULL or not all(v in used for v in behind([clause.value]) if v.dataset)
    ]


def asset_of(name: Name) -> str:
    return name.parts[0] if name.space == "location" else asset_name(*name.parts)


def _described(dataset: Dataset) -> str:
    if isinstance(dataset, Query):
        return f"query {escaped(dataset.shape)}"
    if dataset.space == "location":
        return f"path {escaped(dataset.parts[0])}"
    return "table " + ".".join(escaped(part, ".") for part in dataset.parts)
