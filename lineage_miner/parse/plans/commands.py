"""An execution as an event log tells of it, and what its command writes to."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from lineage_miner.assets.locations import is_whole
from lineage_miner.assets.names import parts_of
from lineage_miner.core.model import STAR, Gap, NotUnderstoodError, Reason
from lineage_miner.parse.ir import Name
from lineage_miner.parse.plans.expressions import CUT
from lineage_miner.parse.plans.names import DOTTED_NAME, QUOTED_NAME, UNNAMED_SERVER, Names, jdbc_dataset
from lineage_miner.parse.plans.trees import MORE, Node, Plan, is_balanced, lists_in, one_line, parse, split

Verb = Literal["fetch", "append", "overwrite", "create", "view", "declare", "empty", "drop", "rename", "alter"]
WITH_ROWS: tuple[Verb, ...] = ("fetch", "append", "overwrite", "create", "view")

_MODE = re.compile(rf", (Append|Overwrite|ErrorIfExists|Ignore)(?:, ({QUOTED_NAME})|, |$)")
_IN_CATALOG = re.compile(rf"([\w.$]+)@\w+, ({DOTTED_NAME})(?:, ({DOTTED_NAME})(?=,))?")
_PARTIAL = re.compile(r"\breplace(where|on|using)(=| ->)|partitionoverwritemode(=| -> )dynamic", re.IGNORECASE)
_WHOLE = re.compile(r"partitionoverwritemode(=| -> )static|overwriteschema(=| -> )true", re.IGNORECASE)
_REDACTED = "*********(redacted)"
HIDDEN_TARGET = Gap(Reason.REDACTED, "the target of a write, which Spark redacts")
"""Spark hides an option whose value has `url` or `token` in it, as `sales_hourly` has."""
UNNAMED_ORIGINAL = Gap(Reason.UNSUPPORTED, "the source of a clone")
_CHANGE = re.compile(r"(?:\[|, )(ADD|DROP|RENAME) COLUMN (?:IF EXISTS )?(.+?)(?=, [A-Z]+ COLUMN |, \.\.\. |\](?:, |$))")
_UPKEEP = re.compile(r"\.(Rewrite\w+|ExpireSnapshots|RemoveOrphanFiles|Compute\w+Stats|AncestorsOf)Procedure@")
_ICEBERG_CATALOG = "org.apache.iceberg.spark.SparkCatalog"
_COLUMN_CLASSES = ("ColumnImpl(", "StructField(")
_TYPE = re.compile(r" [A-Z][A-Z_]{2,}\b.*", re.DOTALL)
_PATH = r"(?:\w+:)?/[^,)\]\n]*"
_DISCARDS = re.compile(r"Noop|ConsoleWrite|MemoryStreamingWrite|ForeachWrite")

_LIKE_A_COMMAND = re.compile(
    r"\w*Command(Edge)?|(Write(?!Files)|Insert|Append(?!Col)|Overwrite|Merge(?!Rows)|Update|Delete|Replace|Create|Drop|"
    r"Alter|Copy|Clone|Save|Load|Restore|Truncate|Call|CacheTable)\w*"
)

_RUN = re.compile(r"\brunId = ([\w-]+)")
_FILES_OF_A_STREAM = re.compile(r"\b(?:isLast|shouldSkip)#\d")
_INFERS_SCHEMA = re.compile(r"DataFrameReader|^(?:csv|json|xml|load) at ")
_ID = re.compile(r"#\d+")
_DELTA_LOG = ("/_delta_log", "DeltaLogFileIndex", "Delta Table State")
_OF_ICEBERG = re.compile(r"^org\.apache\.iceberg\.spark\.actions\.(Rewrite|Expire|DeleteOrphan|Compute)", re.MULTILINE)
CHANGE_FEED = "DeltaCDFRelation"
CHANGED_FILES = ("CdcAddFileIndex", "TahoeChangeFileIndex", "TahoeRemoveFileIndex")


class Command(NamedTuple):
    verb: Verb
    target: Name | None = None
    location: Name | None = None
    """Where the target is stored."""
    other: Name | None = None
    """Its new name."""
    columns: tuple[str, ...] = ()
    """For `alter`, each old name and then its new one. Either may be empty."""
    may_skip: bool = False
    """Whether it does nothing if its target exists."""
    gap: Gap | None = None
    is_part: bool = False
    """Whether its path is only one of its target's, such as one day's, so that it cannot replace the whole."""
    creates: bool = False
    """Whether it makes its target if that is absent. With `create`, it was, so the job's own mode does not show."""
    original: Name | None = None
    """What it is a clone of."""


def _found(pattern: str | re.Pattern[str], node: Node) -> re.Match[str]:
    if found := re.search(pattern, node.arguments):
        return found
    raise NotUnderstoodError(Reason.UNSUPPORTED, f"the target of {node.name[:60]}")


def _first_table(node: Node, names: Names) -> Name:
    return names.table(parts_of(_found(QUOTED_NAME, node)[0]))


def _option(text: str, *keys: str) -> str | None:
    pattern = rf"[\[( ](?:{'|'.join(keys)})(?:=| -> )({re.escape(_REDACTED)}|.*?)(?=, [\w.]+(?:=| -> )|[\])](?:, |$))"
    found = re.search(pattern, text, re.IGNORECASE)
    return found and found[1]


def _is_partial(node: Node, names: Names, is_partitioned: bool) -> bool:
    return bool(_PARTIAL.search(node.arguments)) or (is_partitioned and is_dynamic(node, names))


def is_dynamic(node: Node, names: Names) -> bool:
    """Whether an overwrite replaces only the partitions that it has rows for, if its target has partitions."""
    mode = names.settings.get("spark.sql.sources.partitionOverwriteMode", "")
    return mode.lower() == "dynamic" and not _WHOLE.search(node.arguments)


def _to_path(path: str, mode: str, names: Names, is_partial: bool) -> Command:
    verb: Verb = "overwrite" if mode != "Append" and is_whole(path) and not is_partial else "append"
    return Command(verb, names.location(path), may_skip=mode == "Ignore")


def _files(node: Node, names: Names) -> Command:
    path, static = _found(r"^(.*?)(, (?:\[|Map\().*?)?, (?:true|false), ", node).groups()
    *_, (mode, table) = _MODE.findall(node.arguments) or [_found(_MODE, node).groups()]
    command = _to_path(path, mode, names, bool(static) or _is_partial(node, names, "#" in node.arguments))
    return command._replace(target=names.table(parts_of(table)), location=command.target) if table else command


def _directory(node: Node, names: Names) -> Command:
    return _to_path(_found(rf"Location: ({_PATH})", node)[1], "Overwrite", names, is_partial=False)


def saved(node: Node, names: Names, path: str | None = None) -> Command:
    """A write by `save`. `path` stands in for one that is redacted."""
    text, mode = node.arguments, _found(_MODE, node)[1]
    if not path and (_option(text, "dbtable") or _option(text, "topic") or _option(text, "path")) == _REDACTED:
        return Command("fetch", gap=HIDDEN_TARGET)
    if table := _option(text, "dbtable"):
        target = jdbc_dataset(table)
        verb: Verb = "append" if mode == "Append" else "overwrite"
        return Command(
            verb, target if isinstance(target, Name) else None, may_skip=mode == "Ignore", gap=UNNAMED_SERVER
        )
    if "Kafka" in text and (topic := _option(text, "topic")):
        return Command("append", Name((f"kafka://{topic}",), "location"))
    if path := path or _option(text, "path"):
        # Delta goes by the table's own partitions, which the job need not repeat.
        is_partial = _is_partial(node, names, "partition_columns" in text or "DeltaDataSource" in text)
        return _to_path(path, mode, names, is_partial)
    raise NotUnderstoodError(Reason.UNSUPPORTED, f"the target of a write by {_found(r'^[.a-zA-Z0-9]*', node)[0][-60:]}")


def _table_as_select(node: Node, names: Names) -> Command:
    hive = re.search(r"Database: ?(\w+),\s*TableName: (\w+)", node.arguments)
    target = names.table(list(hive.groups())) if hive else _first_table(node, names)
    mode = found[1] if (found := _MODE.search(node.arguments)) else "Ignore"
    verb: Verb = "append" if mode == "Append" else "create"
    return Command(verb, target, may_skip=mode == "Ignore", creates=mode == "Append")


def _hive(node: Node, names: Names) -> Command:
    partitions, overwrites = _found(r"(=None\]|-> None\)|\)\]|\)\))?, (true|false), (?:true|false), \[", node).groups()
    return Command("overwrite" if overwrites == "true" and not partitions else "append", _first_table(node, names))


def _view(node: Node, names: Names) -> Command | None:
    return None if "TempView" in node.arguments[-80:] else Command("view", _first_table(node, names))


def _view_in_catalog(node: Node, names: Names) -> Command:
    """Iceberg's CREATE VIEW or DROP VIEW. Its physical plan has only the view's name, and not that of its catalog."""
    target, gap = names.in_catalog(_ICEBERG_CATALOG, parts_of(_found(rf"^(?:: |[\w.]+@\w+, )({DOTTED_NAME})", node)[1]))
    return Command("drop" if node.name.startswith("Drop") else "view", target, gap=gap)


def _in_catalog(verb: Verb) -> Callable[[Node, Names], Command]:
    def rule(node: Node, names: Names) -> Command:
        found, text = _found(_IN_CATALOG, node), node.arguments
        target, gap = names.in_catalog(found[1], parts_of(found[2]))
        stored = re.search(rf"TableSpec\(.*?Some\(({_PATH})\)", text) if verb != "drop" else None
        new = parts_of(found[3] or "") if verb == "rename" else []
        other = Name((*target.parts[: -min(len(new), 2)], *map(str.lower, new[-2:]))) if new else None
        columns = _declared(text) if node.name.endswith(("CreateTable", "ReplaceTable")) else ()
        is_write = verb == "create" and (target.space == "location" or _is_partial(node, names, is_partitioned=False))
        is_part = _PARTIAL.search(text) or (target.space == "location" and not is_whole(parts_of(found[2])[-1]))
        return Command(
            ("append" if is_part else "overwrite") if is_write else verb,
            target,
            names.location(stored[1]) if stored else None,
            other,
            columns,
            may_skip="CreateTableAsSelect" in node.name,
            gap=gap or (CUT if STAR in columns else None),
            creates=verb == "create" and target.space == "table" and (is_write or "Create" in node.name),
        )

    return rule


def _declared(text: str) -> tuple[str, ...]:
    """The columns of CREATE TABLE, less the fields of their structs. A list that is cut ends in a star."""
    listed = next((each for each in lists_in(text) if each.startswith(_COLUMN_CLASSES)), "")
    parts = split(listed) if is_balanced(listed) else re.split(r", (?=ColumnImpl\(|\.\.\. )", listed)
    return tuple(
        part.partition("(")[2].partition(",")[0] if part.startswith(_COLUMN_CLASSES) else STAR for part in parts
    )


def delta_table(text: str, names: Names) -> Command | None:
    """The command on a Delta table, named as Delta's commands and its table objects print it."""
    stored = re.search(rf"(?:DeltaTableV2\([^,]*,|Delta\[version=-?\d+, )({_PATH})", text)
    listed = re.search(r"(?:Catalog: (.*)\n)?Database: (.*)\nTable: (.*)", text)
    quoted = re.search(r"`[^`]+`\.`[^`]+`(?:\.`[^`]+`)?(?=,)", text)
    location = names.location(stored[1]) if stored else None
    parts = list(filter(None, listed.groups())) if listed else parts_of(quoted[0]) if quoted else None
    if parts:
        return Command("append", names.table(parts), location)
    return Command("append", location, is_part=not is_whole(stored[1])) if stored else None


def _version_2(node: Node, names: Names) -> Command:
    """A command on a version 2 table. With no target, that is the outer command's, or the table that it scans."""
    text, verb = node.arguments, "overwrite" if node.name.startswith("OverwriteByExpression") else "append"
    if _DISCARDS.search(text):
        return Command("fetch")
    if jdbc := re.match(r"JDBCTable\(([^,]+),", text):
        command = Command("append", names.in_catalog("JDBC", parts_of(jdbc[1]))[0], gap=UNNAMED_SERVER)
    elif named := re.search(rf"Write\(table=({DOTTED_NAME})|^({DOTTED_NAME}), \[", text):
        command = Command("append", names.table(parts_of(named[1] or named[2])))
    else:
        command = delta_table(text, names) or Command("append")
    if node.name == "DeleteFromTable" and ", [TRUE]" in text:
        return command._replace(verb="empty")
    return command._replace(verb="overwrite") if verb == "overwrite" and not command.is_part else command


def _on_delta_table(verb: Verb) -> Callable[[Node, Names], Command]:
    def rule(node: Node, names: Names) -> Command:
        command = delta_table("\n".join(each.arguments for each in node.walk()), names)
        if command is None:
            raise NotUnderstoodError(Reason.UNSUPPORTED, f"the target of {node.name[:60]}")
        return command._replace(verb=verb)

    return rule


def _cloned(node: Node, names: Names) -> Command:
    if "Clone" not in node.name + node.arguments:
        raise _unknown(node)
    target, stored = _first_table(node, names), re.search(rf"Source@\w+, {QUOTED_NAME}, ({_PATH})", node.arguments)
    location = names.location(stored[1]) if stored else None
    if target.space == "location":
        return Command("overwrite", location or target, gap=UNNAMED_ORIGINAL)
    return Command("create", target, location, may_skip=", Ignore, " in node.arguments, gap=UNNAMED_ORIGINAL)


def _procedure(node: Node, names: Names) -> None:
    """Iceberg's upkeep changes no row. Any other procedure may."""
    if not _UPKEEP.search(node.arguments):
        called = re.search(r"(\w{1,60})Procedure@", node.arguments)
        raise NotUnderstoodError(Reason.UNSUPPORTED, f"the procedure {called[1]}" if called else "the command Call")


def _simple(verb: Verb) -> Callable[[Node, Names], Command | None]:
    def rule(node: Node, names: Names) -> Command | None:
        if verb == "empty" and re.search(r"[=>]", node.arguments):  # only some partitions
            return None
        target, *others = (parts_of(name) for name in re.findall(QUOTED_NAME, node.arguments) or [_found("`", node)[0]])
        other = names.table([*target[: -len(others[0])], *others[0]]) if others and verb == "rename" else None
        return Command(verb, names.table(target), other=other)

    return rule


def _altered(node: Node, names: Names) -> Command | None:
    command = _in_catalog("alter")(node, names)
    if re.search(r"(Rename|Delete)Column@", node.arguments):  # before Spark 4
        raise NotUnderstoodError(Reason.UNSUPPORTED, f"which column of {node.arguments.split(', ')[1][:200]} is gone")
    if "AddColumn@" in node.arguments:  # the table now has columns that are not known
        return command._replace(columns=("", STAR))
    changes = (_old_and_new(verb, rest) for verb, rest in _CHANGE.findall(node.arguments))
    columns = tuple(name for change in changes if "." not in "".join(change) for name in change)  # and not fields
    gap = CUT if MORE.search(node.arguments) else command.gap
    return command._replace(columns=columns, gap=gap) if columns or gap is CUT else None


def _old_and_new(verb: str, text: str) -> tuple[str, str]:
    """A column's names before and after a change. They may hold spaces, and are not quoted."""
    old, _, new = text.rpartition(" TO ")
    return ("", _TYPE.sub("", text)) if verb == "ADD" else (text, "") if verb == "DROP" else (old, new)


def _dropped_schema(node: Node, names: Names) -> Command | None:
    """DROP SCHEMA ... CASCADE, as a drop of the table `*` in it."""
    found = re.search(r"(?:([\w.$]+)@\w+, )?(?:\[|\w+\()?(\w+)[\])]?, (?:true|false), true$", node.arguments)
    if not found:
        return None
    target, gap = names.in_catalog(found[1] or "SessionCatalog", [found[2], STAR])
    return Command("drop", target, gap=gap)


def _added(node: Node, names: Names) -> Command:
    fields = split(re.sub(r",(?=StructField)", ", ", "".join(lists_in(node.arguments)[:1])))
    added = (found[1] for field in fields if (found := re.match(r"StructField\(([^,]+),", field)))
    return Command("alter", _first_table(node, names), columns=tuple(name for new in added for name in ("", new)))


_RULES: list[tuple[str, Callable[[Node, Names], Command | None]]] = [
    (r"InsertIntoHadoopFsRelationCommand", _files),
    (r"InsertInto(DataSource|Hive)DirCommand", _directory),
    (r"SaveIntoDataSourceCommand", saved),
    (r"Create(DataSource|Hive)TableAsSelectCommand|OptimizedCreateHiveTableAsSelectCommand", _table_as_select),
    (r"InsertIntoHiveTable", _hive),
    (r"CreateViewCommand|AlterViewAsCommand", _view),
    (r"(Atomic)?(Create|Replace)TableAsSelect|(Atomic)?ReplaceTable", _in_catalog("create")),
    (r"(Create|Drop)V2View", _view_in_catalog),
    (r"CreateTable(Like)?", _in_catalog("declare")),
    (r"DropTable|DropView", _in_catalog("drop")),
    (r"RenameTable", _in_catalog("rename")),
    (r"AlterTable", _altered),
    (r"(AppendData|OverwriteByExpression)(ExecV1)?|OverwritePartitionsDynamic|ReplaceData|WriteDelta", _version_2),
    (r"WriteToDataSourceV2|DeleteFromTable|DeltaDynamicPartitionOverwriteCommand|WriteIntoDelta\w*", _version_2),
    (r"CreateDataSourceTableCommand|CreateTableCommand|CreateTableLikeCommand", _simple("declare")),
    (r"DropNamespace|DropDatabaseCommand", _dropped_schema),
    (r"DropTableCommand", _simple("drop")),
    (r"TruncateTableCommand", _simple("empty")),
    (r"TruncateDeltaTableCommand", _on_delta_table("empty")),
    (r"RestoreTableCommand(Edge)?", _on_delta_table("append")),
    (r"(CreateDeltaTable|CloneTable)Command(Edge)?", _cloned),
    (r"Call", _procedure),
    (r"SetVariable", lambda node, names: Command("fetch")),
    (r"AlterTableRenameCommand", _simple("rename")),
    (r"AlterTableAddColumnsCommand", _added),
    (
        r"(Show|Describe|Explain|Set|Reset|Use|Refresh|Analyze|Optimize|DeltaOptimize|Vacuum|Uncache|ClearCache|Repair|"
        r"List|Add(Jar|File|Archive)|Grant|Revoke|Comment|DeltaGenerate|ConvertToDelta|DeltaReorg)\w*|CommandResult|"
        r"(Create|Drop|Alter)(Namespace|Database|Schema|Catalog|(SQL)?Function|TempView|Variable)\w*|"
        r"AlterTable(Set|Unset|Recover|AddPartition|DropPartition|SerDe|ChangeColumn)\w*|(Add|Drop)Partitions?|"
        r"(CreateOrReplace|Drop)(Branch|Tag)|(Add|Drop|Replace)PartitionField|DropIdentifierFields|"
        r"AlterV2View(Set|Unset)Properties",
        lambda node, names: None,
    ),
]
_COMPILED = [(re.compile(pattern), rule) for pattern, rule in _RULES]


def _head_of(node: Node) -> Node:
    """The first node below the operators that only run what they contain."""
    while node.below and (node.name == "AdaptiveSparkPlan" or (node.inner and node.inner[0].name == node.name)):
        node = node.below[-1] if node.name == "AdaptiveSparkPlan" else node.inner[0]
    return node


def is_command(node: Node) -> bool:
    return bool(_LIKE_A_COMMAND.fullmatch(node.name)) or any(pattern.fullmatch(node.name) for pattern, _ in _COMPILED)


def command_of(node: Node, names: Names) -> Command | None:
    """What a command writes to, and how; None for one that has no lineage.

    Spark leaves empty arguments out, so they are known by their form.
    """
    for pattern, rule in _COMPILED:
        if pattern.fullmatch(node.name):
            return rule(node, names)
    raise _unknown(node)


def _unknown(node: Node) -> NotUnderstoodError:
    table = re.match(QUOTED_NAME, node.arguments)
    on = f" on {'.'.join(parts_of(table[0]))}" if table else ""
    return NotUnderstoodError(Reason.UNSUPPORTED, f"the command {node.name[:60]}{on}")


class Leaf(NamedTuple):
    """A scan as `sparkPlanInfo` has it: its columns may be cut, but it has more of its paths than the text does."""

    line: str
    location: str = ""

    @property
    def paths(self) -> list[str]:
        return [path for path in self.location.partition("[")[2].removesuffix("]").split(", ") if "/" in path]


class Stream(NamedTuple):
    """As its progress events describe them."""

    sink: str
    sources: tuple[str, ...]


@dataclass(eq=False)
class Execution:
    text: str
    id: int = 0
    at: int = 0
    """Milliseconds since 1970."""
    heading: str = ""
    """Its top operator on one line, for where the text cannot be used."""
    leaves: list[Leaf] = field(default_factory=list)
    description: str = ""
    """A call site or a label, and the top of the call stack."""
    stack: str = ""
    tags: tuple[str, ...] = ()
    ended_at: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    children: list[Execution] = field(default_factory=list)
    has_ended: bool = True
    has_failed: bool = False
    ran_job: bool = True
    tells_errors: bool = True
    """Before Spark 3.4, an execution that fails ends as any other does."""
    scanned_by_jobs: list[str] = field(default_factory=list)
    stream: Stream | None = None
    has_root: bool = False
    """Whether it ran inside another."""

    @cached_property
    def plan(self) -> Plan | Gap:
        try:
            return parse(self.text)
        except NotUnderstoodError as error:
            return error.gap

    @cached_property
    def head(self) -> Node:
        return one_line(self.heading) if isinstance(self.plan, Gap) else _head_of(self.plan.physical)

    @cached_property
    def is_command(self) -> bool:
        return is_command(self.head)

    @cached_property
    def is_bookkeeping(self) -> bool:
        """Whether it only serves a table's format: Delta's log, the files behind a change feed, Iceberg's upkeep."""
        if _OF_ICEBERG.search(self.stack):
            return True
        others = [leaf for leaf in self.leaves if CHANGE_FEED not in leaf.line[:30]]
        is_on_log = any(mark in text for leaf in others for text in leaf for mark in _DELTA_LOG)
        is_feed = self.heading.startswith("DeserializeToObject") and self.has_root
        is_on_log = is_on_log or (is_feed and any(leaf.location.startswith(CHANGED_FILES) for leaf in others))
        is_on_log = is_on_log or bool(self.run_id and _FILES_OF_A_STREAM.search(self.text))
        return is_on_log and not is_command(one_line(self.heading))

    @property
    def run_id(self) -> str | None:
        """The run id of the stream whose batch it is."""
        return found[1] if (found := _RUN.search(self.description)) else None

    @property
    def infers_schema(self) -> bool:
        is_of_text = all(leaf.line.startswith(("FileScan text", "FileScan binaryFile")) for leaf in self.leaves)
        return bool(self.leaves and is_of_text and _INFERS_SCHEMA.search(self.description))

    def inserts(self) -> list[Execution]:
        """The executions of `FROM t INSERT ... INSERT ...`, which Spark 4 runs as one union."""
        if self.head.name != "Union" or not isinstance(plan := self.plan, Plan):
            return []
        logical = plan.logical.children if plan.logical else []
        inserts = []
        for place, node in enumerate(self.head.children):
            ids = {id_ for below in node.walk() for text in below.fields.values() for id_ in _ID.findall(text)}
            insert = replace(self, leaves=[leaf for leaf in self.leaves if ids.intersection(_ID.findall(leaf.line))])
            insert.plan = replace(plan, physical=node, logical=logical[place] if place < len(logical) else None)
            inserts.append(insert)
        return inserts if all(insert.is_command for insert in inserts) else []

    def family(self) -> Iterator[Execution]:
        """This execution, and all inside it that are not bookkeeping."""
        pending = [self]
        while pending:
            yield (execution := pending.pop())
            pending += (child for child in reversed(execution.children) if not child.is_bookkeeping)
