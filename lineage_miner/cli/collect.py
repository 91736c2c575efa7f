"""The `collect` command."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lineage_miner.cli.output import EXIT_INCONCLUSIVE, Format, FormatOption, note, show_rows
from lineage_miner.core.errors import ConfigError
from lineage_miner.reports.rows import as_json

if TYPE_CHECKING:
    from lineage_miner.collect.folder import Collected


def collect(
    url: Annotated[str, typer.Argument(metavar="URL", help="Such as postgresql://USER@HOST/DATABASE, or lake+FOLDER.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="DIR", help="The folder to add to.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Fetch the query history from then. At first, 100 days back.")
    ] = None,
    show_query: Annotated[bool, typer.Option("--show-query", help="Only print the query, to run by hand.")] = False,
    format_: FormatOption = Format.TABLE,
) -> None:
    """Export a database's or a lake's catalog and history for `mine`.

    It needs a read-only login, whose password comes from the environment or from the client's usual files.
    It exits with 3 if the login could not list everything.
    """
    from lineage_miner.collect import collectors
    from lineage_miner.graph.times import start_of

    if show_query:
        print(collectors.catalog_query(url), end="")
        return
    if output is None:
        raise ConfigError("No folder is named. Give --output DIR.")
    _show(collectors.collect(url, output, start_of(since)), output, format_)


def collect_catalogs(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The driver's folder to add to.")],
    catalogs: Annotated[
        list[str] | None, typer.Argument(metavar="CATALOG...", help="By default, the current one.")
    ] = None,
    format_: FormatOption = Format.TABLE,
) -> None:
    """Export the tables and views of Spark's catalogs, and the tables' histories, for `mine`."""
    from pyspark.sql import SparkSession

    from lineage_miner.mining.spark import catalog

    spark = SparkSession.builder.enableHiveSupport().getOrCreate()
    _show(catalog.collect_catalogs(spark, output, catalogs or ()), output, format_)


def _show(collected: Collected, output: Path, format_: Format) -> None:
    found = dict(sorted(collected.found.items(), key=lambda kind: (-kind[1], kind[0])))
    if format_ is Format.JSON:
        print(as_json({"files": collected.files, "found": found, "missing": list(map(vars, collected.missing))}))
    else:
        show_rows([{"kind": kind, "found": count} for kind, count in found.items()], format_, ("kind", "found"))
        for file in collected.files:
            note(f"Wrote {file}")
    for missing in collected.missing:
        note(f"missing: {missing.what}. {missing.remedy}")
    note(f"Next, mine it with your logs: lineage-miner mine {shlex.quote(str(output))} LOGS --store lineage")
    if collected.missing:
        raise typer.Exit(EXIT_INCONCLUSIVE)
