"""The command that describes assets."""

from __future__ import annotations

from pathlib import Path
from textwrap import shorten
from typing import Annotated

import typer

from lineage_miner.cli.asking import AsOf, Declared, Store, Version, footnote, open_graph
from lineage_miner.cli.files import SUFFIXES, Output, Report, show_or_write, write
from lineage_miner.errors import ConfigError
from lineage_miner.graph.fields import DESCRIPTIONS
from lineage_miner.reports.rows import Row, as_csv, as_json, as_table


def describe(
    store: Store,
    name: Annotated[
        str | None, typer.Argument(help="An asset. For asset.column or no name, the owners, descriptions and labels.")
    ] = None,
    format_: Annotated[
        Report | None, typer.Option("--format", case_sensitive=False, help="By default as --output ends, else table.")
    ] = None,
    output: Output = None,
    declared: Declared = None,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Show an asset's passport: all that is known of it."""
    from lineage_miner.answers.inquiry import Inquiry
    from lineage_miner.answers.passports import passports

    format_ = format_ or SUFFIXES.get(output.suffix.lower() if output else "", Report.TABLE)
    graph = open_graph(store, version)
    node = None if name is None else graph.node(name)
    if node and node.column is None:
        rows = list(passports(Inquiry(graph, as_of, declared or ()), [node.asset]).values())
        _show_passport(rows[0], format_, output)
    else:
        rows = graph.describe(name, as_of=as_of)
        _show_descriptions(rows, format_, output)
    footnote(graph, as_of, rows, "Nothing describes it. Mine a dbt manifest, or a file such as conf/assets.yaml.")


def _show_passport(passport: Row, format_: Report, output: Path | None) -> None:
    from lineage_miner.reports import passport as forms

    if format_ is Report.TABLE:
        show_or_write(forms.terminal(passport), output)
    elif format_ is Report.JSON:
        write(as_json(passport) + "\n", output)
    else:
        form = {Report.CSV: forms.as_csv, Report.MARKDOWN: forms.as_markdown, Report.HTML: forms.as_html}[format_]
        write(form(passport), output)


def _show_descriptions(rows: list[Row], format_: Report, output: Path | None) -> None:
    if format_ in (Report.MARKDOWN, Report.HTML):
        raise ConfigError(f"Only a passport comes as {format_.value}. Name an asset.")
    if format_ is not Report.TABLE:
        write(as_json(rows) + "\n" if format_ is Report.JSON else as_csv(rows, list(DESCRIPTIONS)), output)
    elif rows or output:
        rows = [row | {"description": shorten(row["description"] or "", 120, placeholder="…")} for row in rows]
        show_or_write(as_table(rows, list(DESCRIPTIONS)[:-2]), output)
