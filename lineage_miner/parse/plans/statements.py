"""Makes one statement of each write or read, however many executions Spark splits it into."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lineage_miner.assets.names import parts_of
from lineage_miner.core.model import Gap, NotUnderstoodError, Outcome, Reason
from lineage_miner.parse.ir import Name
from lineage_miner.parse.plans.commands import (
    HIDDEN_TARGET,
    UNNAMED_ORIGINAL,
    WITH_ROWS,
    Command,
    Execution,
    Stream,
    command_of,
    delta_table,
    is_command,
    is_dynamic,
    saved,
)
from lineage_miner.parse.plans.delta_logs import folders_in, summaries_in
from lineage_miner.parse.plans.expressions import CUT, LOST, Attribute, Rows, Said, Scope, Shown, Value, any_of
from lineage_miner.parse.plans.mentions import all_named
from lineage_miner.parse.plans.names import Names
from lineage_miner.parse.plans.operators import Operators
from lineage_miner.parse.plans.rewritten_rows import deleted_by_filters, without_carried_values
from lineage_miner.parse.plans.scans import LEAF, MATERIALISED, Leaves, Memory, Scan, scan_of
from lineage_miner.parse.plans.shapes import asset_of, shape_of
from lineage_miner.parse.plans.trees import MORE, NO_ID, Node, Plan, is_balanced, lists_in, one_line, split
from lineage_miner.parse.plans.writers import Assignment, as_written, ways_of_writing

_CHANGES_ROWS = re.compile(r"(MergeInto|Update|Delete)Command(Edge)?")
_TARGET_INDEX = "TahoeBatchFileIndex"
"""Lists the files of the target, also where the source reads the same table."""
_NO_CLAUSES = Gap(Reason.UNSUPPORTED, "the clauses of a MERGE, which this plan does not print")
_CLAUSE = re.compile(r"(?:, \[|, )(?:Update|Insert|Delete) \[")
_ASSIGNMENT = re.compile(r"(?:^|, )`((?:[^`]|``)+)`(?:\.`(?:[^`]|``)+`)* = ")
_ID = re.compile(r"#(\d{1,18})")

_NO_QUERY = Gap(Reason.UNSUPPORTED, "a write whose query the log does not show")
_OF_THE_TEXT = (Reason.CUT_PLAN, Reason.UNSUPPORTED, Reason.TOO_COMPLEX, Reason.AMBIGUOUS_COLUMN)
"""Gaps that another printing of the same query may not have."""
_MAPPED_COLUMN = re.compile(r"col-[\da-f]{8}-[\da-f-]{27}")

_WRAPPERS = re.compile(r"SaveAsV1TableCommand|CacheTable\w*|Execute\w*|CompoundBody|Multi\w+")
"""Commands whose only work is to run others."""
_PATH_SINK = re.compile(r"(?:File|Delta)Sink\[(.*)\]")
_QUIET_SINK = re.compile(r"Memory|Console|Noop|ForeachBatch", re.IGNORECASE)
_WATCHED = re.compile(r"(?:FileStream|CloudFiles)Source\[(.*)\]")
_HIDDEN_BY_DEFAULT = re.compile(r"url|secret|password|token|access.?key", re.IGNORECASE)
_TOPIC = re.compile(r"Kafka\w*\[Subscribe\[([\w.-]+)\]\]")
_PICKS_FILES = re.compile(r"(?:Condition :|Filter) .*(?:partitionValues#\d+\[|partitionValues_parsed|stats#\d+\.m)")
_CATALOG_COMMAND = re.compile(r"SetCatalogCommand|SetCatalogAndNamespace|SetNamespaceCommand|SetDatabaseCommand")


def _scope(rows: Rows) -> Scope:
    return Scope(rows, None, lambda id_, scope: None, LOST)


def merge(node: Node, target: Name, scans: list[Scan], sources: Iterator[Rows]) -> Rows:
    """The rows of Delta's MERGE. The command prints its clauses; only the executions inside it show the source.

    `sources` are the largest parts of the inner plans that do not scan the target.
    """
    text, *schema = node.arguments.rsplit("], StructType(", 1)
    text = re.split(r"Delta\[version=[^\]]*\], ", text, maxsplit=1)[-1]
    wanted = set(map(int, _ID.findall(text)))
    source = max(sources, key=lambda rows: len(wanted & rows.scope().keys()), default=Rows())
    own = _target_columns(target, "".join(schema), [scan for scan in scans if scan.source.lister == _TARGET_INDEX])
    rows = source.giving([*own, *source.columns])
    scope = _scope(rows)
    condition, *clauses = _CLAUSE.split(scope.marked(text))
    if not clauses:
        return rows.giving([]).knowing([_NO_CLAUSES])
    rows = rows.knowing(scope.clauses("join", condition)).knowing([CUT] if MORE.search(text) else [])
    assignments = []
    for clause in clauses:
        when, _, actions = _without_closing(clause).partition("actions: [")
        rows = rows.knowing(scope.clauses("filter", when.removeprefix("condition: ").removesuffix(", ")))
        _, *pairs = _ASSIGNMENT.split(actions)
        named = zip(pairs[::2], pairs[1::2], strict=True)
        assignments.append([Assignment(n.replace("``", "`"), scope.spelled(it), scope.value(it)) for n, it in named])
    written, unsure = as_written(assignments, target)
    assigned: dict[str, list[Value]] = {}
    for name, _, value in written:
        assigned.setdefault(name, []).append(value)
    rows = rows.knowing([*unsure, *(Said("writer", f"{found.strip(', [')}s") for found in _CLAUSE.findall(text))])
    return rows.giving(Attribute(name, NO_ID, any_of(values)) for name, values in assigned.items()).knowing(scope.facts)


def _without_closing(clause: str) -> str:
    clause = clause.removesuffix(", false").removesuffix(", true")
    bare = clause.rstrip("]")
    return bare + "]" * max(0, min(bare.count("[") - bare.count("]") - ("actions: [" in bare), len(clause) - len(bare)))


def _target_columns(target: Name, schema: str, scans: list[Scan]) -> list[Attribute]:
    """The target's columns: those that were scanned, and the others by their place, since their ids are in order."""
    ids = {column.id: column.name for scan in scans for column in scan.columns if column.id != NO_ID}
    fields = split(re.sub(r",(?=StructField\()", ", ", schema))
    names = [found[1] for field in fields if (found := re.match(r"StructField\(([^,]*),", field))]
    firsts = {id_ - names.index(name) for id_, name in ids.items() if name in names}
    if len(firsts) == 1:
        ids = dict(enumerate(names, firsts.pop())) | ids
    return [Attribute(name, id_, Value(name.lower(), dataset=target)) for id_, name in ids.items()]


def _update_or_delete(node: Node, target: Name, names: Names) -> tuple[Rows, bool]:
    """The rows of Delta's UPDATE or DELETE, and whether it deletes every row."""
    *_, relation = node.walk()
    columns = scan_of(relation, names).columns if relation is not node else []
    rows = Rows([Attribute(name, id_, Value(name.lower(), dataset=target)) for name, id_ in columns])
    rows = rows.knowing([Shown.ANALYSED])
    scope = _scope(rows)
    marked = scope.marked(node.arguments)
    *_, last = parts = split(marked) or [""]
    rows = rows.knowing(scope.clauses("filter", last) if not last.startswith("[") else ()).knowing(scope.facts)
    if node.name.startswith("Delete"):
        return rows.giving([]), len(parts) == 1 or last.endswith("`") or last == "true"
    new = split("".join(lists_in(marked)[-1:])) if is_balanced(marked) else []
    if len(new) != len(rows.columns):
        return rows.giving([]).knowing([CUT if MORE.search(marked) else LOST]), False
    changed = ((old, scope.value(text)) for old, text in zip(rows.columns, new, strict=True))
    return rows.giving(old._replace(value=value) for old, value in changed if value is not old.value), False


class Queries:
    def __init__(self, execution: Execution, leaves: Leaves) -> None:
        self._execution, self._leaves = execution, leaves
        names, members = leaves.memory.names, list(execution.family())
        self.scans: list[Scan] = [
            scan_of(one_line(leaf.line), names, leaf.location) for member in members for leaf in member.leaves
        ]
        leaves.memory.scans.take(self.scans, [member.text for member in members])
        by_jobs = (scan_of(one_line(line), names) for member in members for line in member.scanned_by_jobs)
        leaves.behind_rdds = [dataset for scan in by_jobs for dataset in scan.source.datasets]
        if any(leaf.line.startswith("LocalTableScan") for member in members for leaf in member.leaves):
            leaves.summaries = {leaves.found_at(folder): columns for folder, columns in summaries_in(execution).items()}
        self._operators: dict[Execution, Operators] = {}
        # Where Delta keeps a source in an RDD, its query is an inner execution before the first that reads that.
        first = next((m.id for m in members if any(MATERIALISED in leaf.line for leaf in m.leaves)), 0)
        before = (member for member in members[1:] if member.id < first and not member.is_command)
        leaves.materialised = list(filter(None, map(self._of, before)))
        for rows in leaves.materialised:
            leaves.memory.checkpoint(rows)

    def rows(self) -> Rows:
        """The first printing that lacks nothing, or else the one that lacks least. Analysed plans come first."""
        found: list[tuple[int, Rows]] = []
        for member in self._execution.family():
            if (rows := self._of(member)) is None:
                continue
            lacking = sum(gap.reason in _OF_THE_TEXT for gap in rows.gaps())
            found.append((lacking + sum(not column.name or bool(column.value.gap) for column in rows.columns), rows))
            # What runs after the query itself only tidies up, and what runs inside it is only a part.
            if not lacking or not member.is_command or member.head.children:
                break
        rows = min(found, key=lambda pair: pair[0])[1] if found else Rows().knowing([_NO_QUERY])
        for other in (other for _, other in found if other is not rows and Shown.ANALYSED in other.facts):
            rows = rows.knowing([*other.as_named(), all_named(other)])
        return self.with_all_scans(_with_logical_names(rows, [other for _, other in found]))

    def with_all_scans(self, rows: Rows) -> Rows:
        """The rows with every scan as a source, so that none is lost, whatever became of its columns."""
        for scan in self.scans:
            if scan.source.location and isinstance(table := scan.source.datasets[0], Name):
                self._leaves.store(table, scan.source.location)
        # To replace some of a table's rows, Delta reads and copies the others.
        only_copies = self._execution.is_command and not _CHANGES_ROWS.fullmatch(self._execution.head.name)
        scans = (scan for scan in self.scans if not (only_copies and scan.source.lister == _TARGET_INDEX))
        return rows.knowing(dataset for scan in scans for dataset in scan.source.datasets)

    def _of(self, member: Execution) -> Rows | None:
        if isinstance(member.plan, Gap):
            return None if member.is_command and member.children else Rows().knowing([member.plan])
        query = _query_in(member.plan, member.head)
        is_count = member is not self._execution and query and query.name in ("LocalTableScan", "LocalRelation")
        is_aside = is_count and not member.is_command and len(list(self._execution.family())) > 2 and self._has_scans()
        return self.of_node(member, query) if query and not is_aside and not self._rewrites_target(member) else None

    def _rewrites_target(self, member: Execution) -> bool:
        """Whether an inner plan only copies the target's other rows, as Delta does to replace some."""
        scans = (scan_of(one_line(leaf.line), self._leaves.memory.names, leaf.location) for leaf in member.leaves)
        is_inner = member is not self._execution and not member.is_command
        return is_inner and {scan.source.lister for scan in scans} == {_TARGET_INDEX}

    def _has_scans(self) -> bool:
        return any(scan.source.datasets for scan in self.scans)

    def of_node(self, member: Execution, node: Node) -> Rows:
        assert isinstance(member.plan, Plan)
        if member not in self._operators:
            # The query that a command holds, and does not read, has not been through the optimiser.
            is_analysed = bool(member.plan.logical or (member.is_command and not member.head.children))
            is_cut = " more field" in member.text
            self._operators[member] = Operators(member.plan, self._leaves, is_cut=is_cut, is_analysed=is_analysed)
        try:
            return self._operators[member].rows(node)
        except NotUnderstoodError as error:
            return Rows().knowing([error.gap])
        except RecursionError:
            return Rows().knowing([Gap(Reason.TOO_COMPLEX, "nested too deeply")])

    def beside_target(self) -> Iterator[Rows]:
        """For a MERGE, its source if Delta kept it, and the largest inner plans that do not scan its target."""
        yield from self._leaves.materialised
        for member in list(self._execution.family())[1:]:
            pending = [member.plan.logical or member.plan.physical] if isinstance(member.plan, Plan) else []
            while pending:
                node = pending.pop()
                if any(self._scans_target(leaf) for leaf in node.walk()):
                    pending += node.children
                else:
                    yield self.of_node(member, node)

    def _scans_target(self, node: Node) -> bool:
        if node.below or not LEAF.fullmatch(node.name):
            return False
        ids = {column.id for column in scan_of(node, self._leaves.memory.names).columns} - {NO_ID}
        own = (scan for scan in self.scans if scan.source.lister == _TARGET_INDEX)
        return any(column.id in ids for scan in own for column in scan.columns)


def _query_in(plan: Plan, head: Node) -> Node | None:
    node = plan.logical or head
    while node.name.startswith("WriteTo") and plan.logical and not is_command(head) and node.children:
        node = node.children[0]  # a stream's sink
    if is_command(head):
        if node.name == "WithCTE" and node.children and is_command(node.children[-1]):
            return Node("WithCTE", children=[*node.children[:-1], *node.children[-1].children[-1:]])
        below = [child for child in (*node.inner, *node.children) if not child.name.startswith("Resolved")]
        return below[-1] if below else None
    while node.name == "DeserializeToObject" and node.children:  # on its way to JDBC
        node = node.children[0]
    return node


def _with_logical_names(rows: Rows, others: list[Rows]) -> Rows:
    """The rows under the table's own names. With column mapping, Delta writes its files under others."""
    if not any(_MAPPED_COLUMN.fullmatch(column.name) for column in rows.columns):
        return rows
    plain = (o.columns for o in others if not any(_MAPPED_COLUMN.fullmatch(column.name) for column in o.columns))
    names = next((columns for columns in plain if len(columns) == len(rows.columns)), None)
    if names is None:
        return rows.giving(column._replace(name="") for column in rows.columns).knowing([LOST])
    return rows.giving(column._replace(name=named.name) for column, named in zip(rows.columns, names, strict=True))


class Statement(NamedTuple):
    execution: Execution
    outcome: Outcome = Outcome.SUCCEEDED
    shape: str = ""
    """Empty where it has no lineage."""
    gap: Gap | None = None
    literals: str | None = None


def statements_of(execution: Execution, memory: Memory, batch: Leaves | None = None) -> Iterator[Statement]:
    """The statements of an execution, mostly one. Executions must come in the order in which they ran.

    Inside `foreachBatch`, `batch` has the rows that the stream hands over.
    """
    if execution.is_bookkeeping:
        yield Statement(execution)
        return
    members = [child for child in execution.children if not child.is_bookkeeping]
    try:
        if inserts := execution.inserts():
            members = inserts
        elif execution.stream and "ForeachBatch" in execution.stream.sink and members:
            alone = replace(execution, children=[])
            batch = _leaves(alone, memory, None)
            batch.batch = Queries(alone, batch).rows()
        elif not (members and _WRAPPERS.fullmatch(execution.head.name)):
            yield _statement(execution, memory, batch)
            members = [] if execution.is_command else [member for member in members if member.is_command]
    except NotUnderstoodError as error:
        yield _lost(execution, error.gap)
        members = [member for member in members if member.is_command]
    except Exception as error:  # the text has no grammar, and no one plan may fail the job
        yield _lost(execution, Gap(Reason.INTERNAL_ERROR, f"{type(error).__name__} in the reader of plans"))
        members = []
    for member in members:
        yield from statements_of(member, memory, batch)


def _lost(execution: Execution, gap: Gap) -> Statement:
    return Statement(execution, Outcome.FAILED) if execution.has_failed else Statement(execution, Outcome.LOST, gap=gap)


def _leaves(execution: Execution, memory: Memory, batch: Leaves | None) -> Leaves:
    sources = execution.stream.sources if execution.stream else ()
    watched = tuple(found[1] for source in sources if (found := _WATCHED.fullmatch(source)))
    names = replace(memory.names, settings=memory.names.settings | execution.settings, watched=watched)
    unnamed = [source for source in sources if not source.startswith(("FileStreamSource", "DeltaSource"))]
    topic = _TOPIC.fullmatch(unnamed[0]) if len(unnamed) == 1 else None
    source = Name((f"kafka://{topic[1]}",), "location") if topic else None
    rows, aliases = (batch.batch, dict(batch.aliases)) if batch else (None, {})
    is_stream, follows_delta = bool(execution.run_id), any(each.startswith("DeltaSource") for each in sources)
    return Leaves(replace(memory, names=names), rows, source, is_stream, follows_delta, aliases=aliases)


def _statement(execution: Execution, memory: Memory, batch: Leaves | None) -> Statement:
    if execution.has_failed or not execution.text:
        return Statement(execution, Outcome.FAILED if execution.has_failed else Outcome.SUCCEEDED)
    if _CATALOG_COMMAND.fullmatch(execution.head.name):
        _move(execution, memory.names)
    leaves = _leaves(execution, memory, batch)
    if _CHANGES_ROWS.fullmatch(execution.head.name):
        command, rows = _changed_rows(execution, leaves)
    elif found := _command(execution, leaves, is_inner=batch is not None):
        command, rows = _with_rows(execution, found, leaves)
        if command.target and execution.head.name in ("ReplaceData", "WriteDelta"):
            rows = without_carried_values(rows, command.target, is_merge="MergeRows" in execution.text)
            leaves.scanned[:] = (value for value in leaves.scanned if value.dataset != command.target)
    elif execution.head.name == "CreateViewCommand":  # a temporary one fails without what it names, even if unused
        command, rows = Command("fetch"), Rows().knowing(Queries(execution, leaves).rows().as_named())
    else:
        return Statement(execution)
    if (command.verb != "fetch" and not command.target) or (command.verb == "rename" and not command.other):
        raise NotUnderstoodError(Reason.UNSUPPORTED, f"the target of {execution.head.name[:60]}")
    if command.target and not execution.has_ended:
        raise NotUnderstoodError(Reason.UNFINISHED_WRITE, f"the log ends during a write to {asset_of(command.target)}")
    if command.verb in ("append", "overwrite", "create") and _did_nothing(execution, command):
        return Statement(execution, Outcome.SUCCEEDED if command.may_skip else Outcome.FAILED)
    if command.verb == "fetch" and "heckpoint" in execution.description:
        memory.checkpoint(rows)
    if command.verb == "declare" and command.target and execution.description.startswith("toTable"):
        memory.tables[command.target.parts[-1]] = command.target
    if command.target and (location := command.location or _folder_of(execution, command, leaves)):
        leaves.store(command.target, location)
    rows = rows.knowing(ways_of_writing(execution, command, rows, leaves.memory.names.settings))
    outcome = Outcome.SUCCEEDED if execution.has_ended else Outcome.STARTED
    is_extended = isinstance(execution.plan, Plan) and execution.plan.logical is not None
    shape, literals = shape_of(command, rows, list(leaves.aliases), leaves.scanned, is_extended=is_extended)
    return Statement(execution, outcome, shape, literals=literals)


def _folder_of(execution: Execution, command: Command, leaves: Leaves) -> Name | None:
    """Where a Delta table that is being made is stored. Its plan does not say."""
    names, table = leaves.memory.names, command.target
    if not table or command.verb not in ("create", "declare") or "DeltaCatalog" not in execution.head.arguments:
        return None
    own = {names.location(folder) for folder in folders_in(execution) if folder.endswith(f"/{table.parts[-1]}")}
    return own.pop() if len(own) == 1 else names.folder_of(table)


def _did_nothing(execution: Execution, command: Command) -> bool:
    """Whether a write ran no job, as when it was skipped, or refused by an older Spark."""
    if not command.may_skip and execution.tells_errors:
        return False
    inner_writes = [member for member in execution.family() if member.is_command and member is not execution]
    return not (inner_writes and execution.tells_errors) and not any(member.ran_job for member in execution.family())


def _move(execution: Execution, names: Names) -> None:
    text, name = execution.head.arguments, execution.head.name
    if name == "SetCatalogCommand":
        names.catalog = text.strip().lower()
    elif found := re.search(r"(?:, (\w+), )?(?:\w+\(|\[)([\w, ]+)[)\]]$|^(\w+)$", text):
        names.catalog, names.schema = found[1] or names.catalog, (found[2] or found[3]).rpartition(" ")[2].lower()


def _command(execution: Execution, leaves: Leaves, *, is_inner: bool) -> Command | None:
    """The outermost command, which names the target. One inside it may add its path, or its catalog."""
    names = leaves.memory.names
    if execution.run_id and not is_inner and not execution.is_command:
        return _sink(execution.stream, leaves)
    if not execution.is_command:
        return Command("fetch")
    command = command_of(execution.head, names)
    if command is None or command.verb not in WITH_ROWS:
        return command
    if command.gap in (HIDDEN_TARGET, UNNAMED_ORIGINAL):
        return _from_delta_logs(execution, command, leaves)
    for inner in (member for member in list(execution.family())[1:] if member.is_command):
        try:
            said = command_of(inner.head, names)
        except NotUnderstoodError:
            continue
        if said and said.target and said.target.space == "location" and said.target != command.target:
            command = command._replace(location=said.target)
        elif said and said.target and command.gap and said.target.parts[0] != "spark_catalog" and not said.gap:
            command = command._replace(target=said.target, gap=None)
    if _overwrites_part(execution, command, names):
        return command._replace(verb="append", creates=command.verb == "create")
    return command


def _from_delta_logs(execution: Execution, command: Command, leaves: Leaves) -> Command:
    """A command with the path that its plan hides, or the source of its clone, if one table's log fits."""
    names, folders = leaves.memory.names, folders_in(execution)
    if command.gap is HIDDEN_TARGET:
        hidden = list(filter(_HIDDEN_BY_DEFAULT.search, folders))
        return saved(execution.head, names, hidden[0]) if len(hidden) == 1 else command
    others = {names.location(folder) for folder in folders} - {command.location or command.target}
    if len(others) != 1:
        return command
    return command._replace(original=leaves.found_at(others.pop().parts[0]), gap=None)


def _overwrites_part(execution: Execution, command: Command, names: Names) -> bool:
    """Whether only some rows may be replaced. In doubt they are: a stale edge does less harm than a missing one."""
    if "ReplaceTableAsSelect" in execution.head.name and "saveAsTable" in execution.description:
        return "DeltaCatalog" in execution.head.arguments and is_dynamic(execution.head, names)
    if command.verb != "overwrite" or not execution.head.name.startswith("OverwriteByExpression"):
        return False
    if isinstance(execution.plan, Plan) and (logical := execution.plan.logical):
        return bool(re.search(r"\(.*[=<>].*\)|(?i:replacewhere|dynamic)", logical.arguments.rpartition("]")[2]))
    stored = command.location or command.target
    on_log = (child for child in execution.children if child.is_bookkeeping and stored)
    folder = stored.parts[0].rpartition("/")[2] if stored else ""
    picks = any(f"/{folder}/_delta_log" in child.text and _PICKS_FILES.search(child.text) for child in on_log)
    return picks or not execution.head.name.endswith("V1")


def _sink(stream: Stream | None, leaves: Leaves) -> Command:
    if stream and (path := _PATH_SINK.fullmatch(stream.sink)):
        return Command("append", leaves.found_at(path[1]))
    if stream and _QUIET_SINK.search(stream.sink):
        return Command("fetch")
    return Command("fetch", gap=Gap(Reason.UNSUPPORTED, "where a stream writes to"))


def _with_rows(execution: Execution, command: Command, leaves: Leaves) -> tuple[Command, Rows]:
    if command.original:
        return command, Rows().knowing([Shown.ANALYSED, command.original])
    if execution.head.name == "DeleteFromTable" and command.target and command.verb == "append":
        return command, deleted_by_filters(execution.head, command.target)
    has_no_query = re.search(r"(ReplaceTable|DeleteFromTable)$|^Restore", execution.head.name)
    if command.verb not in WITH_ROWS or has_no_query or command.gap is UNNAMED_ORIGINAL:
        return command, Rows()
    queries = Queries(execution, leaves)
    if command.verb == "fetch" and execution.infers_schema:  # it reads lines, which are no column
        return command, queries.with_all_scans(Rows())
    rows = queries.rows()
    if command.target or command.verb == "fetch":
        return command, rows
    # Iceberg's merge-on-read names no target. It is the table whose row positions are read.
    positioned = {
        d for scan in queries.scans if any(c.name == "_pos" for c in scan.columns) for d in scan.source.datasets
    }
    if len(positioned) == 1 and isinstance(target := positioned.pop(), Name):
        return command._replace(target=target), rows
    if execution.stream and (named := re.fullmatch(r"\w+(?:\.\w+){1,2}", execution.stream.sink)):
        return command._replace(target=leaves.memory.names.table(parts_of(named[0]))), rows
    return Command("fetch", gap=Gap(Reason.UNSUPPORTED, f"the target of {execution.head.name[:60]}")), rows


def _changed_rows(execution: Execution, leaves: Leaves) -> tuple[Command, Rows]:
    node, names, queries = execution.head, leaves.memory.names, Queries(execution, leaves)
    own = [scan.source for scan in queries.scans if scan.source.lister == _TARGET_INDEX and scan.source.datasets]
    command = delta_table(node.arguments, names)
    logs = set() if command else folders_in(execution)
    if command is None and (own or len(logs) == 1):
        dataset = own[0].datasets[0] if own else names.location(logs.pop())
        command = Command("append", dataset) if isinstance(dataset, Name) else None
    if command is None or command.target is None or not isinstance(execution.plan, Plan):
        raise NotUnderstoodError(Reason.UNSUPPORTED, f"the target of {node.name}")
    if node.name.startswith("Merge"):
        return command, queries.with_all_scans(merge(node, command.target, queries.scans, queries.beside_target()))
    rows, deletes_all = _update_or_delete(node, command.target, names)
    if deletes_all and not command.is_part:
        return command._replace(verb="empty"), Rows()
    return command, queries.with_all_scans(rows)
