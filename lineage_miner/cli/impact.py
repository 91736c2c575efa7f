"""The command that says what a change reaches."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from lineage_miner.cli.asking import AsOf, Declared, Store, Version, close, inquire, standing
from lineage_miner.cli.console import EXIT_FOUND, EXIT_INCONCLUSIVE, show_lines
from lineage_miner.cli.files import write
from lineage_miner.graph import fields
from lineage_miner.reports.rows import as_csv, as_json


class Form(str, Enum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


def impact(
    what: Annotated[
        list[str],
        typer.Argument(
            metavar="WHAT...", help="Assets or columns; or changed SQL files, or a DROP or ALTER in quotes."
        ),
    ],
    store: Store,
    declared: Declared = None,
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the SQL. By default, the logs' usual.")
    ] = None,
    database: Annotated[str | None, typer.Option(metavar="NAME", help="The database that it runs in.")] = None,
    schema: Annotated[str | None, typer.Option(metavar="NAMES", help="Its schema or search path.")] = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a summary in Markdown, for a pull request.")
    ] = None,
    format_: Annotated[Form, typer.Option("--format", case_sensitive=False, help="How to print it.")] = Form.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Show what a change breaks, and whom to tell.

    For SQL, the exit code is 0 if nothing is affected, 1 if something is, and 3 if that is not known.
    """
    from lineage_miner.answers.impact.subjects import impact_of
    from lineage_miner.reports.answers.impact import as_lines, as_markdown

    inquiry = inquire(store, version, as_of, declared)
    found = impact_of(inquiry, what, dialect, database, schema)
    if summary:
        write(as_markdown(found, standing(inquiry.graph, as_of)), summary)
    if format_ is Form.TABLE:
        show_lines(as_lines(found))
    elif format_ is Form.JSON:
        print(as_json({"verdict": found.verdict, **vars(found)}))
    elif format_ is Form.CSV:
        print(as_csv(found.affected, list(fields.IMPACT)), end="")
    else:
        print(as_markdown(found, standing(inquiry.graph, as_of)), end="")
    close(inquiry, found.gaps)
    if found.changes is not None and found.verdict != "harmless":
        raise typer.Exit(EXIT_FOUND if found.affected else EXIT_INCONCLUSIVE)
