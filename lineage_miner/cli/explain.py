"""The command that shows the lineage of SQL or of Spark's plans in a file."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lineage_miner.cli.options import with_dotted_ends
from lineage_miner.cli.output import Format, FormatOption, note, show_rows
from lineage_miner.core.errors import InputError
from lineage_miner.core.wording import printable
from lineage_miner.reports.rows import as_json, dotted, ran_by

if TYPE_CHECKING:
    from lineage_miner.config import Input
    from lineage_miner.explanation import Explanation
    from lineage_miner.sources.archives import Content


def explain(
    file: Annotated[Path, typer.Argument(help="One session's SQL, a Spark plan or an event log; - for stdin.")],
    dialect: Annotated[str, typer.Option(metavar="NAME", help="The SQL dialect.")] = "snowflake",
    database: Annotated[str | None, typer.Option(metavar="NAME", help="The current database.")] = None,
    schema: Annotated[str | None, typer.Option(metavar="NAMES", help="The current schema or search path.")] = None,
    catalog: Annotated[
        Path | None, typer.Option(metavar="FILE", help="information_schema.columns as CSV or JSON.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as cp1251. By default, Unicode or Windows-1252.")
    ] = None,
    format_: FormatOption = Format.TABLE,
) -> None:
    """Show the lineage of some SQL or of a Spark application, with no Spark and no store."""
    from lineage_miner.config import Input

    place = Input(str(file), dialect=dialect, database=database, encoding=encoding)
    result = _explained(file, place, schema, catalog)
    if format_ is Format.JSON:
        print(as_json(result.to_dict()))
    elif format_ is Format.CSV:
        show_rows(result.edges, format_, ("source", "source_column", "target", "target_column", "kind"))
    else:
        for plan in {(ran_by(each), each["text"]): each for each in result.statements}.values():
            about = " ".join(filter(None, (f"-- execution {plan['statement']}", ran_by(plan))))
            print(printable(about), printable(plan["text"]), sep="\n", end="\n\n")
        show_rows(
            [with_dotted_ends(edge) for edge in result.edges],
            format_,
            ("source", "target", "how", "masked", "expression"),
        )
        reads = [
            {"read": dotted(read["asset"], read["column"]), "uses": read["uses"], "needs": _needed(read.get("fields"))}
            for read in result.reads
        ]
        print(end="\n" if result.edges and reads else "")
        show_rows(reads, format_, ("read", "uses", *["needs"] * any(read["needs"] for read in reads)))
        if not (result.edges or reads or result.gaps):
            note("It reads and writes no table.")
    for gap in result.gaps:
        note(f"gap: {gap['reason']}{': ' if gap['detail'] else ''}{gap['detail']}. {gap['remedy']}")


def _explained(file: Path, place: Input, schema: str | None, catalog: Path | None) -> Explanation:
    from lineage_miner import explanation
    from lineage_miner.sources.archives import contents, opened, stream_of
    from lineage_miner.sources.files import about, event_logs_in
    from lineage_miner.sources.spark.logs import is_log

    with about(file), ExitStack() as stack:
        logs = event_logs_in(str(file)) if file.name != "-" and file.exists() else iter(())
        if first := next(logs, None):
            return explanation.explain_spark(chain([first], logs), place.database)
        raw = sys.stdin.buffer if file.name == "-" else stack.enter_context(opened(str(file)))
        texts = []
        for content in contents(str(file), stream_of(iter(lambda: raw.read(1024 * 1024), b""))):
            if is_log(content.head):  # from a pipe
                return explanation.explain_spark([content.raising()], place.database)
            texts.append(_text(content, place.encoding))
            if len(texts) > 1:
                raise InputError("it holds several files. Unpack it, and name one.")
        if not (text := "".join(texts)).strip():
            raise InputError("there is no SQL in it.")
    if text.lstrip().startswith(("== Physical Plan ==", "== Parsed Logical Plan ==")):
        return explanation.explain_spark(text, place.database)
    tables = _tables(catalog, place) if catalog else None
    return explanation.explain(text, place.dialect or "", place.database, schema, tables)


def _text(content: Content, encoding: str | None) -> str:
    """A file's text, or as much as shows that it is too long even for a plan with Windows' line ends."""
    from lineage_miner.sources.lines import MAX_RECORD_LENGTH, decoded, taken

    text = "".join(taken(decoded(content, encoding), 4 * MAX_RECORD_LENGTH + 2))
    if content.damage:
        raise InputError(f"{content.damage}.")
    return text.replace("\r\n", "\n")


def _tables(catalog: Path, place: Input) -> dict[str, list[str]]:
    from lineage_miner.core.dialects import dialect_named
    from lineage_miner.sources.catalogs import NO_COLUMNS, tables_in
    from lineage_miner.sources.files import about

    dialect = dialect_named(place.dialect or "")
    with about(catalog):
        if tables := tables_in(catalog.read_bytes(), dialect, place.database, place.encoding):
            return tables
        raise InputError(NO_COLUMNS)


def _needed(fields: list[str] | None) -> str:
    return "" if fields is None else f"only {', '.join(fields)}" if fields else "nothing: it only passes through a *"
