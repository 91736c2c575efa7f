"""The command that shows the lineage of SQL or of Spark's plans in a file."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lineage_miner.cli.asking import with_dotted_ends
from lineage_miner.cli.console import Format, FormatOption, note, show_rows
from lineage_miner.errors import InputError
from lineage_miner.reports.rows import as_json, dotted

if TYPE_CHECKING:
    from lineage_miner.explanation import Explanation


def explain(
    file: Annotated[Path, typer.Argument(help="One connection's SQL, a Spark plan or an event log; - for stdin.")],
    dialect: Annotated[str, typer.Option(metavar="NAME", help="The SQL dialect.")] = "snowflake",
    database: Annotated[str | None, typer.Option(metavar="NAME", help="The current database.")] = None,
    schema: Annotated[str | None, typer.Option(metavar="NAMES", help="The current schema or search path.")] = None,
    catalog: Annotated[
        Path | None, typer.Option(metavar="FILE", help="information_schema.columns as CSV or JSON.")
    ] = None,
    format_: FormatOption = Format.TABLE,
) -> None:
    """Show the lineage of some SQL or of a Spark application, with no Spark and no store."""
    from lineage_miner.sources.files import about

    with about(file):
        result = _of_event_logs(file, database) if file.name != "-" else None
        content = b"" if result else sys.stdin.buffer.read() if file.name == "-" else file.read_bytes()
    result = result or _of_text(content, file, dialect, database, schema, catalog)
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


def _of_event_logs(path: Path, database: str | None) -> Explanation | None:
    from lineage_miner.explanation import explain_spark
    from lineage_miner.sources.files import local_stamps
    from lineage_miner.sources.spark.logs import is_log, local_logs, unpacked_head

    names = local_stamps(str(path), store=os.devnull) if path.is_dir() or path.is_file() else {}
    logs = [name for name in names if is_log(unpacked_head(local_logs(name)) or b"")]
    return explain_spark((chunks for log in logs for chunks in local_logs(log)), database) if logs else None


def _of_text(
    content: bytes, file: Path, dialect: str, database: str | None, schema: str | None, catalog: Path | None
) -> Explanation:
    from lineage_miner import explanation
    from lineage_miner.dialects import dialect_named
    from lineage_miner.sources.catalogs import tables_in
    from lineage_miner.sources.files import about
    from lineage_miner.sources.lines import lines_of
    from lineage_miner.sources.spark.logs import is_log

    rules = dialect_named(dialect)
    with about(file):
        text = "".join(lines_of([content]))
        if not text.strip():
            raise InputError("there is no SQL in it.")
    if is_log(text[:200].encode()):
        return explanation.explain_spark([[text.encode()]], database)
    if text.lstrip().startswith(("== Physical Plan ==", "== Parsed Logical Plan ==")):
        return explanation.explain_spark(text, database)
    with about(catalog):
        tables = tables_in(catalog.read_bytes(), rules, database) if catalog else None
    return explanation.explain(text, dialect, database, schema, tables)
