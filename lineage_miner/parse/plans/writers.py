"""How a plan writes: what it expects of its target, and so which changes to that table it would survive.

Its words follow `writer` in a shape. Where a log does not tell, none of a group is given.

| Words | Meaning |
|---|---|
| merge, update, delete, restore | It changes rows. A merge also `updates`, `deletes` or `inserts`. |
| lists | A merge whose clauses are not printed, and that cannot have a `*`. |
| overwrites | Its verb is `append`, and yet it replaces some rows. |
| first_build | It ran as it did because its table was not there. With `may_append`, its next run may append. |
| creates, needs_table | Whether it makes a table that is not there. |
| redefines, extends, strict | A column that its table lacks: it sets all anew, adds it, or fails. |
| by_name, by_position | How its values find their columns. With `all_columns` it must give every one. |
| may_evolve | Its table's format lets a write add columns. |

An `unsure` line names a column that Spark may have filled by itself, or by a `*`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from lineage_miner.parse.ir import Name
from lineage_miner.parse.plans.commands import Command, Execution
from lineage_miner.parse.plans.expressions import Rows, Said, Value
from lineage_miner.parse.plans.trees import Plan, split

_API = re.compile(r"\b(DataFrameWriter(?:V2)?|DataStreamWriter|SparkSession)\.(\w+)")
_MODE = re.compile(r", (Append|Overwrite|ErrorIfExists|Ignore)(?:,|$)")
_OPTION_ON = re.compile(r"[\[( ]([\w-]+)(?:=| -> )true", re.IGNORECASE)
_AUTO_MERGE = "spark.databricks.delta.schema.autoMerge.enabled"
_OF_FILES = re.compile(r"InsertInto(HadoopFs|Hive)|(Optimized)?Create(DataSource|Hive)")
_CHANGES_ROWS = re.compile(r"(Merge|Update|Delete|Restore)(?:Into|FromTable|Table)?(?:Command|$)")
_NULL = re.compile(r"null|(?:ansi_)?cast\(null as .*")
_CAST = re.compile(r"^(?:\w*cast|assertnotnull|empty2null)\(| as [^#]*$|#\d+L?\)*$")


class Assignment(NamedTuple):
    """In one clause of a MERGE."""

    column: str
    text: str
    value: Value


def ways_of_writing(execution: Execution, command: Command, rows: Rows, settings: dict[str, str]) -> Iterator[Said]:
    if command.verb not in ("append", "overwrite", "create"):
        return
    if kind := _way_of_changing_rows(execution, rows):
        evolves = execution.head.arguments.endswith(", true") or _is_on(settings.get(_AUTO_MERGE))
        words = [kind, "needs_table", *(["extends", "may_evolve"] if evolves and kind == "merge" else ["strict"])]
    else:
        words = [*_of_its_table(execution, command), *_of_new_columns(execution, command, settings)]
    yield from (Said("writer", word) for word in words)
    if not kind and command.verb != "create" and not (_analysed(execution) and "saveAsTable" in _api(execution)):
        constants = (column for column in rows.columns if column.value.is_constant)
        yield from (Said("unsure", it.name) for it in constants if _NULL.fullmatch(it.value.written))


def as_written(clauses: list[list[Assignment]], target: Name) -> tuple[list[Assignment], list[Said]]:
    """The assignments of a MERGE less those that Delta surely added, and the columns of those that it may have.

    It expands each `*`, gives an update the old value of every other column, and an insert NULL.
    """
    written, named = [], set()
    for clause in clauses:
        given = [it for it in clause if (it.value.dataset, it.value.text) != (target, it.column.lower())]
        may_be_star = given == clause and all(_CAST.sub("", it.text).lower() == it.column.lower() for it in clause)
        written += (given := [it for it in given if not it.text.startswith("null AS ")])
        named |= {it.column for it in given if not may_be_star and not _NULL.fullmatch(it.text)}
    return written, [Said("unsure", it.column) for it in written if it.column not in named]


def _is_on(value: str | None) -> bool:
    return str(value).lower() == "true"


def _api(execution: Execution) -> tuple[str, str]:
    """The class and the method by which the job asked for it."""
    found = _API.search(execution.description.rpartition("\n")[2])
    is_inherited = found and found[1] == "DataStreamWriter" and not execution.stream  # as in `foreachBatch`
    return (found[1], found[2]) if found and not is_inherited else ("", "")


def _way_of_changing_rows(execution: Execution, rows: Rows) -> str | None:
    if found := _CHANGES_ROWS.match(execution.head.name):
        return found[1].lower()
    if "MergeRows" in execution.text:
        return "merge"
    if execution.head.name not in ("ReplaceData", "WriteDelta"):
        return None
    # Such a table's rows are all written again, so only what is new in them tells which statement it was.
    is_new = any(column.value.text != column.name.lower() for column in rows.columns if column.name[:1] != "_")
    return "update" if is_new else "delete"


def _analysed(execution: Execution) -> str:
    """The arguments of its command in the analysed plan, which alone prints a write's options."""
    return execution.plan.logical.arguments if isinstance(execution.plan, Plan) and execution.plan.logical else ""


def _of_its_table(execution: Execution, command: Command) -> Iterator[str]:
    name, (caller, method) = execution.head.name, _api(execution)
    mode = found[1] if (found := _MODE.search(execution.head.arguments)) else ""
    replaces = "ReplaceTable" in name or "Overwrite" in name or mode == "Overwrite"
    is_saved = method in ("save", "saveAsTable", "toTable") or "AsSelect" in name
    if command.verb == "append" and replaces:
        yield "overwrites"
    if "CreateTableAsSelect" in name or (command.verb == "create" and not replaces):
        yield "first_build"
    if "CreateTableAsSelect" in name and method == "saveAsTable" and not execution.head.arguments.endswith("true"):
        yield "may_append"
    if is_saved or (command.target and command.target.space == "location"):
        yield "creates"
    elif caller:
        yield "needs_table"
    if method == "insertInto":
        yield "by_position"
    elif is_saved or caller.startswith("Data"):
        yield from ("by_name", "all_columns") if _OF_FILES.match(name) else ("by_name",)
    elif not _OF_FILES.match(name):  # after the table, and the rows to replace, the first flag says so
        rest = split(_analysed(execution).partition("] ")[2])[1 + name.startswith("OverwriteByExpression") :]
        flags = [word for word in rest if word in ("true", "false")]
        yield from ("by_name" if flag == "true" else "by_position" for flag in flags[:1])


def _of_new_columns(execution: Execution, command: Command, settings: dict[str, str]) -> Iterator[str]:
    """What becomes of a column that the rows have and the table lacks."""
    name, (caller, method) = execution.head.name, _api(execution)
    text = f"{execution.head.arguments} {_analysed(execution)}"
    options = {option.lower().replace("-", "") for option in _OPTION_ON.findall(text)}
    is_whole, is_replace = command.verb != "append", "ReplaceTable" in name
    # Delta keeps a table's columns when `saveAsTable` overwrites it, and not when a statement replaces it.
    is_saved = method == "saveAsTable" or "__v1_save_as_table_overwrite" in options
    may_keep = "delta" in text.lower() and (is_saved or not caller)
    if _OF_FILES.match(name):
        is_to_path = command.target is not None and command.target.space == "location"
        yield "redefines" if is_whole and ("Create" in name or is_to_path) else "strict"
    elif is_whole and ("overwriteschema" in options or (is_replace and not may_keep)):
        yield "redefines"
    elif "mergeschema" in options or _is_on(settings.get(_AUTO_MERGE)):
        yield from ("extends", "may_evolve")
    elif is_replace:
        yield from ["strict"] * is_saved
    elif _analysed(execution) or (not execution.stream and ("AsSelect" in name or "SaveInto" in name)):
        yield "strict"
    else:  # SQL has no options. Those of any other write to a table that is there are not printed.
        yield "strict" if caller == "SparkSession" else "may_evolve"
