"""The command that shows the lineage of SQL in a file."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from lineage_miner.cli.console import Format, FormatOption, note, show_rows
from lineage_miner.cli.questions import with_dotted_ends
from lineage_miner.errors import InputError
from lineage_miner.reports.rows import as_json, dotted


def explain(
    file: Annotated[Path, typer.Argument(help="The statements of one connection, in order; - for standard input.")],
    dialect: Annotated[str, typer.Option(metavar="NAME", help="The SQL dialect.")] = "snowflake",
    database: Annotated[str | None, typer.Option(metavar="NAME", help="The current database.")] = None,
    schema: Annotated[str | None, typer.Option(metavar="NAMES", help="The current schema or search path.")] = None,
    catalog: Annotated[
        Path | None, typer.Option(metavar="FILE", help="information_schema.columns as CSV or JSON.")
    ] = None,
    format_: FormatOption = Format.TABLE,
) -> None:
    """Show the lineage of some SQL, with no Spark and no store."""
    from lineage_miner import explanation
    from lineage_miner.dialects import dialect_named
    from lineage_miner.sources.catalogs import tables_in
    from lineage_miner.sources.files import about
    from lineage_miner.sources.lines import lines_of

    rules = dialect_named(dialect)
    with about(file):
        text = "".join(lines_of([sys.stdin.buffer.read() if file.name == "-" else file.read_bytes()]))
        if not text.strip():
            raise InputError("there is no SQL in it.")
    with about(catalog):
        tables = tables_in(catalog.read_bytes(), rules, database) if catalog else None
    result = explanation.explain(text, dialect, database, schema, tables)
    if format_ is Format.JSON:
        print(as_json(result.to_dict()))
    elif format_ is Format.CSV:
        show_rows(result.edges, format_, ("source", "source_column", "target", "target_column", "kind"))
    else:
        show_rows(
            [with_dotted_ends(edge) for edge in result.edges],
            format_,
            ("source", "target", "how", "masked", "expression"),
        )
        reads = [{"read": dotted(read["asset"], read["column"]), "uses": read["uses"]} for read in result.reads]
        print(end="\n" if result.edges and reads else "")
        show_rows(reads, format_, ("read", "uses"))
        if not (result.edges or reads or result.gaps):
            note("It reads and writes no table.")
    for gap in result.gaps:
        note(f"gap: {gap['reason']}{': ' if gap['detail'] else ''}{gap['detail']}. {gap['remedy']}")
