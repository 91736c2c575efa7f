"""The commands that follow edges, list readers, look back, and show what the logs lack."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from lineage_miner.cli.options import (
    AsOf,
    Depth,
    Hints,
    Indirect,
    Name,
    NameOrAll,
    Store,
    Version,
    footnote,
    open_lineage,
    show_answer,
    with_dotted_ends,
)
from lineage_miner.cli.output import Format, FormatOption, note, show, show_lines, show_rows
from lineage_miner.core.wording import listed
from lineage_miner.reports.rows import Row, as_tree, dotted
from lineage_miner.reports.terminal import about_a_schema, as_changes, as_evidence

if TYPE_CHECKING:
    from lineage_miner.api import Lineage
    from lineage_miner.questions.answer import Answer


_MOST_NAMED = 8
Point = Annotated[str, typer.Argument(help="A date, a time, or a version such as 3 or v3.")]


def edges(
    store: Store,
    columns: Annotated[bool, typer.Option("--columns", help="Edges between columns, not between assets.")] = False,
    hints: Hints = False,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """List the valid edges."""
    lineage = open_lineage(store, version)
    rows = lineage.edges(columns=columns, hints=hints, as_of=as_of)
    shown: tuple[str, ...] = (
        ("how", "masked", "expression") if columns else ("runs", "valid_from", "valid_to", "last_seen")
    )
    several = len({row["method"] for row in rows}) > 1
    shown = ("method", "confidence", *shown) if hints else ("method", *shown) if several else shown
    show_answer(rows, format_, ("source", "target", *shown, "dormant", "overdue"), with_dotted_ends)
    footnote(lineage, as_of, rows, "No edges.")


def _show_walk(lineage: Lineage[Answer], name: str, rows: Answer, format_: Format, hints: bool) -> None:
    if format_ is Format.TABLE:
        show_lines(as_tree(lineage.find(name), rows))
    elif hints:
        show_rows([{"method": None, "confidence": None} | row for row in rows], format_, rows.columns)
    else:
        show_answer(rows, format_)


def upstream(
    name: Name,
    store: Store,
    depth: Depth = None,
    indirect: Indirect = False,
    hints: Hints = False,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Show what feeds an asset or a column."""
    lineage = open_lineage(store, version)
    rows = lineage.upstream(name, depth=depth, indirect=indirect, hints=hints, as_of=as_of)
    _show_walk(lineage, name, rows, format_, hints)
    nothing = "The logs show nothing feeding it."
    if not (rows or indirect) and (conditions := lineage.upstream(name, depth=1, indirect=True, as_of=as_of)):
        deciding = listed([dotted(row["asset"], row["column"]) for row in conditions], _MOST_NAMED)
        nothing = f"No value flows into it, but it depends on {deciding}; --indirect shows how."
    footnote(lineage, as_of, rows, nothing)


def downstream(
    name: Name,
    store: Store,
    depth: Depth = None,
    indirect: Indirect = True,
    hints: Hints = False,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Show what an asset or a column feeds."""
    lineage = open_lineage(store, version)
    rows = lineage.downstream(name, depth=depth, indirect=indirect, hints=hints, as_of=as_of)
    _show_walk(lineage, name, rows, format_, hints)
    footnote(lineage, as_of, rows, "The logs show nothing that it feeds; `consumers` shows who reads it.")


def consumers(
    store: Store,
    name: NameOrAll = None,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """List who reads an asset or a column."""
    from lineage_miner.graph.fields import as_read  # which is slow to import

    lineage = open_lineage(store, version)
    rows = lineage.consumers(name, as_of=as_of)
    shown = ("consumer", "account", "statements", "cadence", "seen")
    show_answer(rows, format_, (*shown, "reads") if name else ("asset", *shown), _consumer_in_a_table)
    column = name and str(as_read(lineage.snapshot(), name)[0])
    if column and (fed := sorted({row["asset"] for row in lineage.downstream(column, depth=1, as_of=as_of)})):
        note(f"It also feeds {listed(fed, _MOST_NAMED)}, which may have readers of their own.")
    footnote(lineage, as_of, rows, "The logs show no reader.")


def _consumer_in_a_table(consumer: Row) -> Row:
    """A consumer with several facts to a cell, so that the table fits a terminal."""
    uses = [
        (", ".join(field for field in consumer["fields"] if field.startswith(f"{name}.")) or name)
        + (f" ({', '.join(how)})" if set(how) - {"copy"} else "")
        for name, how in consumer["uses"].items()
    ]
    via = f"{'also ' * consumer['by_name']}via {', '.join(consumer['via'])}" if consumer["via"] else ""
    days = dict.fromkeys(str(consumer[end].date()) for end in ("first_seen", "last_seen"))
    tool = consumer["tool"] if consumer["tool"] and consumer["tool"] not in consumer["consumer"] else ""
    return consumer | {
        "consumer": consumer["consumer"] + (f" ({tool})" if tool else ""),
        "cadence": consumer["cadence"] + _manner(consumer),
        "seen": " to ".join(days),
        "reads": "; ".join(filter(None, (", ".join(uses), via))),
    }


def _manner(consumer: Row) -> str:
    by_hand = ", ad hoc" if consumer["cadence"] in ("once", "irregular") else ", at no fixed hour"
    return {True: ", scheduled", False: by_hand, None: ""}[consumer["scheduled"]]


def coverage(store: Store, format_: FormatOption = Format.TABLE, as_of: AsOf = None, version: Version = None) -> None:
    """Show how much of the log was used, set aside, or not understood."""
    lineage = open_lineage(store, version)
    rows = lineage.coverage(as_of=as_of)
    show_answer(rows, format_)
    footnote(lineage, as_of, rows, "No statements.")


def _gap_in_a_table(gap: Row) -> Row:
    where = "" if gap["line"] is None else f"{gap['file'].rpartition('/')[2]}:{gap['line']}"
    return gap | {"where": where, "statement": (gap["statement"] or "")[:120]}


def gaps(store: Store, format_: FormatOption = Format.TABLE, as_of: AsOf = None, version: Version = None) -> None:
    """List what was not understood, and where to find it."""
    lineage = open_lineage(store, version)
    rows = lineage.gaps(as_of=as_of)
    show_answer(rows, format_, ("reason", "detail", "statements", "where", "statement"), _gap_in_a_table)
    footnote(lineage, as_of, rows, "No gaps.")


def history(
    name: Name, store: Store, format_: FormatOption = Format.TABLE, as_of: AsOf = None, version: Version = None
) -> None:
    """List the changes to an asset or a column, breaking or not."""
    lineage = open_lineage(store, version)
    rows = lineage.history(name, as_of=as_of)
    if format_ is Format.TABLE and rows:
        show(as_changes(rows))
    else:
        show_answer(rows, format_)
    if rows.attrs["unseen"]:
        note(rows.attrs["unseen"])
    footnote(lineage, as_of, rows, "The logs show no change to it.")


def diff(
    a: Point,
    b: Point,
    store: Store,
    format_: FormatOption = Format.TABLE,
    as_of: Annotated[str | None, typer.Option(metavar="TIME", help="The time at which to compare versions.")] = None,
    version: Annotated[int | None, typer.Option(metavar="N", help="The version in which to compare times.")] = None,
) -> None:
    """Show what differs between two dates, times or versions."""
    from lineage_miner.api import open_rows

    lineage = open_lineage(store, version)
    rows = lineage.diff(a, b, as_of=as_of)
    if format_ is Format.TABLE and rows:
        show(as_changes(rows))
    else:
        show_answer(rows, format_)
    if rows.attrs["unseen"]:
        note(rows.attrs["unseen"])
    start, end = rows.whole
    for caveat in start.caveats():
        if caveat not in end.caveats():
            note(f"{a}: {caveat}")
    footnote(open_rows(end.store), end.moment, rows, "No edge, expression or schema differs.")


def why(
    source: Name,
    target: Name,
    store: Store,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Show the runs and the statement behind an edge."""
    lineage = open_lineage(store, version)
    rows = lineage.why(source, target, as_of=as_of)
    if format_ is Format.TABLE and rows:
        show(as_evidence(rows))
    else:
        show_answer(rows, format_)
    footnote(lineage, as_of, rows, f"The logs show no path from {lineage.find(source)} to {lineage.find(target)}.")


def schema(
    name: Name, store: Store, format_: FormatOption = Format.TABLE, as_of: AsOf = None, version: Version = None
) -> None:
    """List the columns of an asset, with their types."""
    lineage = open_lineage(store, version)
    rows = lineage.schema(name, as_of=as_of)
    known = [field for field in ("data_type", "nullable") if any(row[field] is not None for row in rows)]
    words = {True: "yes", False: "no", None: None}
    show_answer(rows, format_, ("position", "column", *known), lambda row: row | {"nullable": words[row["nullable"]]})
    if rows and format_ is Format.TABLE:
        note(about_a_schema(rows[0]))
    if any(row["column"] == "*" for row in rows):
        note("`*` stands for columns that are not known. Mine with --catalog to learn them.")
    footnote(lineage, as_of, rows, f"The logs do not show {lineage.find(name)} existing {'then' if as_of else 'now'}.")


def versions(store: Store, format_: FormatOption = Format.TABLE, as_of: AsOf = None, version: Version = None) -> None:
    """List the published versions of the store."""
    lineage = open_lineage(store, version)
    rows = lineage.versions(as_of=as_of)
    shown = ("version", "published_at", "command", "statements", "logs_until", "expired", "note")
    show_answer(rows, format_, shown)
    footnote(lineage, None, rows, "No version had been published by then.")
