"""The commands that weigh the graph: root causes, sensitive data, rules and housekeeping."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from lineage_miner.cli.asking import AsOf, Declared, Name, Store, Version, close, inquire
from lineage_miner.cli.console import EXIT_FOUND, EXIT_INCONCLUSIVE, Format, FormatOption, show_lines, show_rows
from lineage_miner.graph import fields
from lineage_miner.model import DEFAULT_WINDOW_DAYS
from lineage_miner.reports.rows import Line, Row, as_json


def _show(format_: Format, lines: Iterable[Line], whole: object, rows: list[Row], columns: Iterable[str]) -> None:
    if format_ is Format.TABLE:
        show_lines(lines)
    elif format_ is Format.JSON:
        print(as_json(whole))
    else:
        show_rows(rows, format_, list(columns))


def root_cause(
    name: Name,
    store: Store,
    since: Annotated[str, typer.Option(metavar="TIME", help="When it was last right. A date means its start.")],
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Rank what changed upstream of a wrong table or column."""
    from lineage_miner.answers.causes import ranking
    from lineage_miner.reports.answers import terminal

    inquiry = inquire(store, version, as_of)
    rows, gaps = ranking.root_cause(inquiry, name, since)
    _show(format_, terminal.causes(rows), rows, rows, fields.CAUSES)
    unseen = "Not seen: changed literals or column types, wrong values, and the timing of a job's first three runs."
    close(inquiry, gaps, unseen if rows else f"The logs show no change upstream since then. {unseen}")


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
    """List every place and consumer that labelled columns reach."""
    from lineage_miner.answers.sensitivity import spread
    from lineage_miner.reports.answers import terminal

    inquiry = inquire(store, version, as_of, declared)
    found = spread.sensitive(inquiry, name, label)
    _show(format_, terminal.places(found.places), found._asdict(), found.places, fields.PLACES)
    close(inquiry, found.gaps)


def check(
    rules: Annotated[list[Path], typer.Argument(metavar="RULES...", help="Files of rules, such as conf/rules.yaml.")],
    store: Store,
    declared: Declared = None,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Test the graph against rules.

    The exit code is 0 if all pass, 1 if one fails, and 3 if a gap leaves one undecided.
    """
    from lineage_miner.answers.rules import judging
    from lineage_miner.answers.rules.file import load_rules
    from lineage_miner.reports.answers import terminal

    loaded = load_rules(rules)
    inquiry = inquire(store, version, as_of, declared)
    rows = judging.check(inquiry, loaded)
    verdict = judging.overall(rows)
    _show(format_, terminal.verdicts(rows), {"verdict": verdict, "rules": rows}, rows, fields.RULES)
    close(inquiry)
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
    from lineage_miner.answers.housekeeping import claims
    from lineage_miner.reports.answers import terminal

    inquiry = inquire(store, version, as_of, declared)
    found = claims.housekeeping(inquiry, days)
    _show(format_, terminal.claims(found.claims), found._asdict(), found.claims, fields.CLAIMS)
    judged = f"Judged by the logs from {found.first_day} to {found.last_day}."
    close(inquiry, found.gaps, judged if found.claims else f"Nothing is unused or made twice. {judged}")
