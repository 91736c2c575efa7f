"""The commands that weigh the graph: impact, root causes, sensitive data, rules, housekeeping and drift."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lineage_miner.cli.options import (
    AsOf,
    Declared,
    Name,
    Store,
    Version,
    close,
    footnote,
    open_lineage,
    show_answer,
    standing,
)
from lineage_miner.cli.output import EXIT_FOUND, EXIT_INCONCLUSIVE, Format, FormatOption, show_lines, show_rows, write
from lineage_miner.core.model import DEFAULT_WINDOW_DAYS
from lineage_miner.reports import terminal
from lineage_miner.reports.rows import Line, as_json, dotted

if TYPE_CHECKING:
    from lineage_miner.questions.answer import Answer
    from lineage_miner.questions.housekeeping import Housekeeping
    from lineage_miner.questions.impact.reach import Impact


class Form(str, Enum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


def _show(answer: Answer, format_: Format, lines: Iterable[Line], as_a_whole: object) -> None:
    if format_ is Format.TABLE:
        show_lines(lines)
    elif format_ is Format.JSON:
        print(as_json(as_a_whole))
    else:
        show_answer(answer, format_)


def root_cause(
    name: Name,
    store: Store,
    since: Annotated[str, typer.Option(metavar="TIME", help="When it was last right. A date means its start.")],
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Rank what changed upstream of a wrong table or column."""
    lineage = open_lineage(store, version)
    rows = lineage.root_cause(name, since, as_of=as_of)
    _show(rows, format_, terminal.causes(rows), rows)
    unseen = f"Not seen: wrong values, and the timing of a job's first three runs. {rows.attrs['unseen'] or ''}".strip()
    close(
        lineage, as_of, rows.attrs["gaps"], unseen if rows else f"The logs show no change upstream since then. {unseen}"
    )


def sensitive(
    store: Store,
    name: Annotated[
        str | None, typer.Argument(help="An asset or asset.column. By default, all that is labelled.")
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="NAME", help="Follow only this label.")] = None,
    declared: Declared = None,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """List every place and consumer that labelled columns reach.

    The exit code is 3 if they are seen to reach nothing, but something could hide that they do.
    """
    lineage = open_lineage(store, version)
    rows = lineage.sensitive(name, label=label, declared=declared or (), as_of=as_of)
    _show(rows, format_, terminal.places(rows), rows.whole._asdict())
    close(lineage, as_of, rows.attrs["gaps"], *rows.attrs["doubts"], *rows.attrs["assumed"])
    if rows.attrs["doubts"] and not any(place["depth"] for place in rows):
        raise typer.Exit(EXIT_INCONCLUSIVE)


def check(
    rules: Annotated[list[Path], typer.Argument(metavar="RULES...", help="Files of rules, such as conf/rules.yaml.")],
    store: Store,
    declared: Declared = None,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Test the graph against rules.

    The exit code is 0 if all pass, 1 if one fails, and 3 if one is inconclusive.
    """
    lineage = open_lineage(store, version)
    rows = lineage.check(*rules, declared=declared or (), as_of=as_of)
    verdict = rows.attrs["verdict"]
    _show(rows, format_, terminal.verdicts(rows), {"verdict": verdict, "rules": rows})
    close(lineage, as_of)
    if verdict != "pass":
        raise typer.Exit(EXIT_FOUND if verdict == "fail" else EXIT_INCONCLUSIVE)


def housekeeping(
    store: Store,
    days: Annotated[int, typer.Option(metavar="N", help="Judge by the last N days of the logs.")] = DEFAULT_WINDOW_DAYS,
    declared: Declared = None,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """List unused tables and columns, dead branches and duplicates."""
    lineage = open_lineage(store, version)
    rows = lineage.housekeeping(days=days, declared=declared or (), as_of=as_of)
    found: Housekeeping = rows.whole
    _show(rows, format_, terminal.claims(found.claims), found._asdict())
    judged = f"Judged by the logs from {found.first_day} to {found.last_day}."
    judged = judged if found.claims else f"Nothing is unused or made twice. {judged}"
    close(lineage, as_of, found.gaps, judged, *found.doubts, *found.assumed)


def impact(
    what: Annotated[
        list[str],
        typer.Argument(
            metavar="WHAT...", help="Assets or columns; or a dbt manifest, SQL files, or a DROP or ALTER in quotes."
        ),
    ],
    store: Store,
    declared: Declared = None,
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the SQL. By default, the logs' usual.")
    ] = None,
    database: Annotated[str | None, typer.Option(metavar="NAME", help="The database that it runs in.")] = None,
    schema: Annotated[str | None, typer.Option(metavar="NAMES", help="Its schema or search path.")] = None,
    base: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The dbt manifest to compare with. By default, production's last mined one."),
    ] = None,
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
    from lineage_miner.reports.impact import as_lines, as_markdown

    lineage = open_lineage(store, version)
    rows = lineage.impact(
        *what, dialect=dialect, database=database, schema=schema, base=base, declared=declared or (), as_of=as_of
    )
    found: Impact = rows.whole
    if summary:
        write(as_markdown(found, standing(lineage, as_of)), summary)
    if format_ is Form.TABLE:
        show_lines(as_lines(found))
    elif format_ is Form.JSON:
        print(as_json({"verdict": found.verdict, **vars(found)}))
    elif format_ is Form.CSV:
        show_answer(rows, Format.CSV)
    else:
        print(as_markdown(found, standing(lineage, as_of)), end="")
    close(lineage, as_of, found.gaps)
    if found.changes is not None and found.verdict != "harmless":
        raise typer.Exit(EXIT_FOUND if found.affected else EXIT_INCONCLUSIVE)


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
    lineage = open_lineage(store, version)
    answer = lineage.drift(*paths, dialect=dialect, database=database, schema=schema, agreeing=all_, as_of=as_of)
    found, rows = answer.whole, list(answer)
    if format_ is Format.TABLE:
        rows = [
            row | {end: row[end] and dotted(row[end], row[f"{end}_column"]) for end in ("source", "target")}
            for row in rows
        ]
    shown = ("status", "source", "target", "code", "job", "detail")
    show_rows(rows, format_, shown if format_ is Format.TABLE else answer.columns)
    footnote(
        lineage,
        as_of,
        rows,
        f"The code and the logs agree on {len(found):,} edges." if found else "The code writes no table from another.",
    )
