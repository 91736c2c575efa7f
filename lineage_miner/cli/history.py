"""The commands that ask how things came to be."""

from __future__ import annotations

from typing import Annotated

import typer

from lineage_miner.cli.asking import AsOf, Name, Store, Version, footnote, open_graph, show_answer
from lineage_miner.cli.console import Format, FormatOption, note, show, show_rows
from lineage_miner.graph import fields
from lineage_miner.reports.history import about_a_schema, as_changes, as_evidence

Point = Annotated[str, typer.Argument(help="A date, a time, or a version such as 3 or v3.")]


def history(
    name: Name, store: Store, format_: FormatOption = Format.TABLE, as_of: AsOf = None, version: Version = None
) -> None:
    """List the changes to an asset or a column, breaking or not."""
    graph = open_graph(store, version)
    rows = graph.history(name, as_of=as_of)
    if format_ is Format.TABLE and rows:
        show(as_changes(rows))
    else:
        show_rows(rows, format_, list(fields.HISTORY))
    footnote(graph, as_of, rows, "The logs show no change to it.")


def diff(
    a: Point,
    b: Point,
    store: Store,
    format_: FormatOption = Format.TABLE,
    as_of: Annotated[str | None, typer.Option(metavar="TIME", help="The time at which to compare versions.")] = None,
    version: Annotated[int | None, typer.Option(metavar="N", help="The version in which to compare times.")] = None,
) -> None:
    """Show what differs between two dates, times or versions."""
    from lineage_miner.graph.graph import Graph

    graph = open_graph(store, version)
    rows = graph.diff(a, b, as_of=as_of)
    if format_ is Format.TABLE and rows:
        show(as_changes(rows))
    else:
        show_rows(rows, format_, list(fields.DIFF))
    start, end = graph.point(a, as_of), graph.point(b, as_of)
    later = Graph(end.store)
    for caveat in Graph(start.store).caveats(as_of=start.moment):
        if caveat not in later.caveats(as_of=end.moment):
            note(f"{a}: {caveat}")
    footnote(later, end.moment, rows, "No edge, expression or schema differs.")


def why(
    source: Name,
    target: Name,
    store: Store,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Show the runs and the statement behind an edge."""
    graph = open_graph(store, version)
    rows = graph.why(source, target, as_of=as_of)
    if format_ is Format.TABLE and rows:
        show(as_evidence(rows))
    else:
        show_rows(rows, format_, list(fields.WHY))
    footnote(graph, as_of, rows, f"The logs show no path from {graph.find(source)} to {graph.find(target)}.")


def schema(
    name: Name, store: Store, format_: FormatOption = Format.TABLE, as_of: AsOf = None, version: Version = None
) -> None:
    """List the columns of an asset."""
    graph = open_graph(store, version)
    rows = graph.schema(name, as_of=as_of)
    show_answer(rows, format_, fields.SCHEMA, ("position", "column"))
    if rows and format_ is Format.TABLE:
        note(about_a_schema(rows[0]))
    if any(row["column"] == "*" for row in rows):
        note("`*` stands for columns that are not known. Mine with --catalog to learn them.")
    footnote(graph, as_of, rows, f"The logs do not show {graph.find(name)} existing {'then' if as_of else 'now'}.")


def versions(store: Store, format_: FormatOption = Format.TABLE, as_of: AsOf = None, version: Version = None) -> None:
    """List the published versions of the store."""
    graph = open_graph(store, version)
    rows = graph.versions(as_of=as_of)
    shown = ("version", "published_at", "command", "statements", "logs_until", "expired", "note")
    show_answer(rows, format_, fields.VERSIONS, shown)
    footnote(graph, None, rows, "No version had been published by then.")
