"""The command that holds the code against the logs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from lineage_miner.cli.asking import AsOf, Store, Version, footnote, open_graph, show_answer
from lineage_miner.cli.console import Format, FormatOption
from lineage_miner.reports.rows import dotted


def drift(
    paths: Annotated[list[Path], typer.Argument(metavar="CODE...", help="dbt manifests, SQL files or their folders.")],
    store: Store,
    dialect: Annotated[str | None, typer.Option(metavar="NAME", help="The dialect of SQL files.")] = None,
    database: Annotated[str | None, typer.Option(metavar="NAME", help="The database that they run in.")] = None,
    schema: Annotated[str | None, typer.Option(metavar="NAMES", help="Their schema or search path.")] = None,
    all_: Annotated[bool, typer.Option("--all", help="List the edges that agree, too.")] = False,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """List where the lineage in some code and the lineage in the logs disagree."""
    from lineage_miner.audit import drift as drifting
    from lineage_miner.designs.code import code_in

    graph = open_graph(store, version)
    found = drifting.drift(graph, code_in(paths, dialect, database, schema), as_of=as_of)
    rows = [each._asdict() for each in found if all_ or each.status != drifting.AGREES]
    if format_ is Format.TABLE:
        rows = [
            row | {end: row[end] and dotted(row[end], row[f"{end}_column"]) for end in ("source", "target")}
            for row in rows
        ]
    show_answer(rows, format_, drifting.Drift._fields, ("status", "source", "target", "code", "job", "detail"))
    footnote(
        graph,
        as_of,
        rows,
        f"The code and the logs agree on {len(found):,} edges." if found else "The code writes no table from another.",
    )
