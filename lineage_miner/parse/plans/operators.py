"""Works out the rows that a tree of operators gives, from the leaves up.

Each operator has its own scope: a union gives out the ids of its first input, and two uses of one CTE share theirs.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

from lineage_miner.core.model import Gap, How, Reason
from lineage_miner.parse.plans.expressions import (
    CONSTANT,
    CUT,
    LOST,
    Attribute,
    Clause,
    Direct,
    Joining,
    Mention,
    Rows,
    Said,
    Scope,
    Seen,
    Shown,
    Value,
    any_of,
    behind,
    called,
    side_by_side,
)
from lineage_miner.parse.plans.mentions import all_named, mentions, of_equal_width
from lineage_miner.parse.plans.rewritten_rows import merged_by_name
from lineage_miner.parse.plans.scans import LEAF, Leaves, columns_in, renamed
from lineage_miner.parse.plans.trees import (
    MORE,
    NO_ID,
    Named,
    Node,
    Plan,
    attributes,
    inside,
    last_list,
    lists_in,
    split,
    without_more,
)
from lineage_miner.parse.plans.views import lasting_view, only_casts

_EARLY_STAGE = ("partial_", "merge_")
_KEY = ("\0", "knownfloatingpointnormalized(")
_WITH_BUFFERS = re.compile(r"(.*?\)) AS (?:\((.*#\d+L?)\)|(.*#\d+L?))", re.DOTALL)

_OBJECT = re.compile(r"\bobj#(\d{1,18})")
_GENERATOR_END = re.compile(r", (?:\[[^\[\]]*\], )?(?:true|false), (?:[^\[\]]*, )?\[[^\[\]]*\]$")
_ROW = re.compile(r"\w*[(\[](.*)[)\]]", re.DOTALL)
_INSTRUCTION = re.compile(r"(keep|split|discard)\((.*)\)", re.DOTALL | re.IGNORECASE)

Rule = Callable[[Node, Rows, Scope], Rows]
_JOIN = re.compile(
    r"((Broadcast|Shuffled)(Sized|Symmetric)?Hash|Hash|SortMerge|BroadcastNestedLoop|StreamingSymmetricHash|Lateral)?"
    r"Join|CartesianProduct"
)
_EXISTENCE = re.compile(r"ExistenceJoin\((\w+)#(\d{1,18})\)")
_JOIN_KIND = re.compile(r"(?:Left|Right|Full)(?=Outer|Single)|Semi|Anti|Existence")
_CHOOSES = re.compile(
    r"(?P<limit>(?:Streaming)?(?:Global|Collect)Limit|TakeOrderedAndProject|Top[KN]|(?:Collect)?Tail)|"
    r"(?P<sample>Sample)|(?P<except>Except)|(?P<intersect>Intersect)"
)
_GROUP_NUMBER = re.compile(r"(\(gid#\d+ = )\d+")
"""Spark numbers the DISTINCT aggregates of a query in another order on each run."""
_HINTS = re.compile(r", (?:left|right)Hint=\([\w=, ]*\)")
_JOIN_FIELDS = ("Left keys", "Right keys", "Join type", "Join condition")
_OF_TWO_STREAMS = re.compile(r"(\[.*?\]), (\[.*?\]), (\w+), condition = \[ .*? full = (.*?) \], state info", re.DOTALL)
_NULL_SAFE_KEY = re.compile(r"\bisnull\([^#()]*#(\d{1,18})L?\)")
_MOST_ROUNDS = 30
_CLASS_NAME = re.compile(r"(?=.{,60}$)(?:[A-Z]+[a-z]+){2,}[A-Z]*\d?")
_STILL_MOVING = Gap(Reason.TOO_COMPLEX, f"a recursion whose values move on for more than {_MOST_ROUNDS} rounds")
_RANGE_ID = re.compile(r"(?<![\w#])id#(\d{1,18})L")


def aggregate(node: Node, source: Rows, scope: Scope) -> Rows:
    if "Results" in node.fields:
        keys, functions, outputs, results = (
            inside(node.fields.get(label, "")) for label in ("Keys", "Functions", "Aggregate Attributes", "Results")
        )
        keys, functions = scope.marked(keys), scope.marked(_GROUP_NUMBER.sub(r"\g<1>0", functions))
    elif node.name == "Aggregate":
        *grouping, results = lists_in(scope.marked(node.arguments)) or [""]
        keys = "".join(grouping[:1])
        return source.giving(scope.items(results)).knowing(scope.clauses("group", keys))
    else:  # Photon's and pandas' print their lists as arguments, and leave out the empty ones
        *earlier, results = lists_in(node.arguments) or [""]
        marked = [scope.marked(listed) for listed in earlier]
        keys = marked.pop(0) if marked and marked[0].startswith(_KEY) else ""
        functions, outputs = "".join(marked[:1]), ""
    grouped = scope.items(keys) if keys else []
    scope.attributes.update({key.id: key for key in grouped})
    values = list(_functions(functions, node.counts.get("Functions"), source, scope))
    is_early = functions.startswith(_EARLY_STAGE)
    if not is_early and len(named := attributes(outputs, node.counts.get("Aggregate Attributes"))) == len(values):
        scope.attributes.update({name.id: Attribute(*name, value) for name, value in zip(named, values, strict=True)})
    columns = scope.items(scope.marked(results)) if results else []
    rows = source.knowing(Clause("group", key.value) for key in grouped)
    if not is_early:
        # The stages that remove duplicates for a DISTINCT have no functions, and pass on what came before.
        return replace(rows, columns=columns, hidden={} if values else source.hidden, partial=[])
    buffers = [c._replace(value=CONSTANT) if c.id not in scope.attributes and c.id != NO_ID else c for c in columns]
    return replace(rows, columns=buffers, hidden=scope.attributes, partial=values)


def _functions(text: str, count: int | None, source: Rows, scope: Scope) -> Iterator[Value]:
    functions = split(text)
    if count not in (None, len(functions)):  # a literal's bracket
        functions = re.split(r"(?<=\)), (?=\w+\()", text)
    if count not in (None, len(functions)):
        yield from [Value(gap=LOST)] * (count or 0)
        return
    for place, function in enumerate(functions):
        with_buffers = _WITH_BUFFERS.fullmatch(function)  # as Databricks prints them
        value = (
            Value(gap=CUT) if MORE.fullmatch(function) else scope.value(with_buffers[1] if with_buffers else function)
        )
        # Past a reused exchange, it names the inputs by ids that nothing printed.
        is_merged = re.search(r"#\d", function) and not with_buffers and place < len(source.partial)
        value = source.partial[place] if is_merged or _lost_filter(value, source, place) else value
        for buffer in attributes(scope.spelled(with_buffers[2] or with_buffers[3])) if with_buffers else ():
            scope.attributes[buffer.id] = Attribute(*buffer, value)
        yield value


def _lost_filter(value: Value, source: Rows, place: int) -> bool:
    """Whether an aggregate lacks a `FILTER (WHERE ...)`, which only its first stage prints."""
    if place >= len(source.partial) or "FILTER" not in (first := source.partial[place]).text:
        return False
    return first.inputs[: len(value.inputs)] == value.inputs


def project(node: Node, source: Rows, scope: Scope) -> Rows:
    listed = inside(node.fields.get("Output", node.arguments.removesuffix(", true").removesuffix(", false")))
    columns = scope.items(scope.marked(listed)) if listed else []
    is_miscounted = node.counts.get("Output", len(columns)) != len(columns)
    return source.giving(columns).knowing([LOST] if is_miscounted else [])


def top(node: Node, source: Rows, scope: Scope) -> Rows:
    order, *rest = lists_in(scope.marked(node.arguments)) or [""]
    return source.giving(scope.items(rest[0]) if rest else []).knowing(scope.clauses("sort", order))


def window(node: Node, source: Rows, scope: Scope) -> Rows:
    old = {column.id for column in source.columns}
    listed = scope.items("".join(lists_in(scope.marked(node.arguments))[:1]))
    return source.giving([*source.columns, *(column for column in listed if column.id not in old)])


def python(node: Node, source: Rows, scope: Scope) -> Rows:
    calls, *rest = lists_in(scope.marked(node.arguments)) or [""]
    return source.giving([*source.columns, *_by_position("".join(rest[-1:]), [split(calls)], scope)])


def generate(node: Node, source: Rows, scope: Scope) -> Rows:
    marked = scope.marked(node.arguments)
    outputs = attributes(scope.spelled(last_list(marked) or ""))
    end = _GENERATOR_END.search(marked, max(0, len(marked) - 20_000))
    call = marked[: end.start()] if end else "".join(split(marked)[:1])
    whole, (function, _, members) = scope.value(call), call.partition("(")
    values = [whole] * len(outputs)
    if function == "stack" and outputs and not whole.gap:
        cells = [scope.value(cell) for cell in split(members[:-1])[1:]]
        is_full = members.partition(",")[0] == str(len(cells) / len(outputs)).removesuffix(".0")
        values = [
            called("stack", cells[n :: len(outputs)]) if is_full else Value(gap=LOST) for n in range(len(outputs))
        ]
    elif function == "inline" and whole.fields and len(whole.fields) == len(outputs):
        values = list(whole.fields.values())
    kept = source.columns
    if "Input" in node.fields and end and not MORE.search(end[0]):  # a physical one lists what it keeps
        kept = scope.items(end[0][3 : end[0].index("]")]) if end[0].startswith(", [") else []
    made = (Attribute(*named, value) for named, value in zip(outputs, values, strict=True))
    keeps_empty = [Said("chooses", "outer")] if end and ", true, " in end[0] else []
    return source.giving([*kept, *made]).knowing([Clause("join", whole), *keeps_empty])


def expand(node: Node, source: Rows, scope: Scope) -> Rows:
    projections, *rest = lists_in(scope.marked(node.arguments)) or [""]
    rows = [split(row[1]) if (row := _ROW.fullmatch(text)) else [text] for text in split(projections)]
    return source.giving(_by_position("".join(rest[-1:]), rows, scope))


def _merge_rows(node: Node, source: Rows, scope: Scope) -> Rows:
    """The rows of MERGE into a version 2 table. Each instruction is a condition, and the one or two rows it gives."""
    marked = scope.marked(node.arguments)
    outputs = last_list(marked) or ""
    conditions: list[Clause] = []
    width, rows = len(attributes(outputs)), []
    for instruction in (_INSTRUCTION.fullmatch(text) for listed in lists_in(marked)[:-1] for text in split(listed)):
        condition, *cells = split(instruction[2]) or [""] if instruction else ["", ""]
        cells = cells[len(cells) % width :] if width and len(cells) % width == 1 and "\0" not in cells[0] else cells
        rows += [cells[start : start + width] for start in range(0, len(cells), width or 1)]
        conditions += scope.clauses("filter", condition)
    return source.giving(_by_position(outputs, rows, scope)).knowing(conditions)


def _by_position(outputs: str, rows: list[list[str]], scope: Scope) -> list[Attribute]:
    """Each column from its cell in every row. A row that is cut or out of step gives a gap for the rest."""
    named = attributes(scope.spelled(outputs))
    cells: list[list[Value]] = [[] for _ in named]
    for row in rows:
        last, more = without_more(row[-1]) if row else ("", 0)
        shown = row[:-1] if more and not last else row
        values = [scope.value(cell) for cell in shown] if len(shown) + more == len(named) else []
        for column, value in zip(cells, [*values, *[Value(gap=CUT if more else LOST)] * len(named)], strict=False):
            column.append(value)
    return [Attribute(*name, any_of(values)) for name, values in zip(named, cells, strict=True)]


def _into_objects(node: Node, source: Rows, scope: Scope) -> Rows:
    objects = _OBJECT.findall(node.arguments)
    value = called("function", (column.value for column in source.columns))
    return source.giving([Attribute("obj", int(objects[-1]) if objects else NO_ID, value)])


def opaque(node: Node, source: Rows, scope: Scope) -> Rows:
    """Rows that the job's own code makes, so that any input may be behind any output."""
    gap = Gap(Reason.OPAQUE_CODE, f"the columns that come out of {node.name}")
    if node.name == "SerializeFromObject":
        outputs = [(column.name, column.id) for column in scope.items(scope.marked(inside(node.arguments)))]
    else:
        outputs = list(attributes(last_list(node.arguments) or ""))
    inputs = (Clause("unplaced", column.value) for column in source.columns if not column.value.is_constant)
    return source.giving(Attribute(*named, Value(gap=gap)) for named in outputs).knowing([*inputs, gap])


def _passes(node: Node, source: Rows, scope: Scope) -> Rows:
    return source


def _filter(node: Node, source: Rows, scope: Scope) -> Rows:
    condition = node.fields.get("Condition", node.arguments).removesuffix(": boolean")
    clauses = list(scope.clauses("filter", scope.marked(condition)))
    # A count of rows comes from no column, so a condition on it alone has no clause in the shape.
    parts = [[*behind([clause.value])] for clause in clauses]
    on_counts = any(
        any(value.written.endswith("count(1)") for value in part) and not any(value.dataset for value in part)
        for part in parts
    )
    return source.knowing([*clauses, *[Said("chooses", "having")] * on_counts])


def _listed(how: How) -> Rule:
    def rule(node: Node, source: Rows, scope: Scope) -> Rows:
        if "Input" in node.fields and how == "sort" and "], true" not in node.arguments:
            return source  # within partitions, mostly for the operator above
        return source.knowing(scope.clauses(how, "".join(lists_in(scope.marked(node.arguments))[:1])))

    return rule


def _by_whole_rows(how: How) -> Rule:
    return lambda node, source, scope: source.knowing(Clause(how, column.value) for column in source.columns)


def _names(node: Node, source: Rows, scope: Scope) -> Rows:
    """The rows of an operator that changes none, and in a logical plan names the columns that it goes by."""
    return source.knowing([Mention((scope.value(scope.marked(node.arguments)),))])


def _unknown(node: Node, source: Rows, scope: Scope) -> Rows:
    # A line of a literal can look like a branch of the tree.
    name = f"the operator {node.name}" if _CLASS_NAME.fullmatch(node.name) else "an operator with no known name"
    used = scope.value(scope.marked(" ".join(text for label, text in node.fields.items() if label != "Input")))
    inputs = (Clause("unplaced", value) for value in (used.inputs if used.inputs and not used.dataset else [used]))
    return source.knowing([*inputs, Gap(Reason.UNSUPPORTED, name)])


_RULES: list[tuple[str, Rule]] = [
    (r"Project|ProjectExecTransformer", project),
    (r"Filter|FilterExecTransformer", _filter),
    (
        r"(Hash|ObjectHash|Sort|Arrow|FlushableHash|RegularHash)?Aggregate(InPandas|Python|ExecTransformer)?|"
        r"(Grouping)?Agg",
        aggregate,
    ),
    (r"Sort", _listed("sort")),
    (r"(Streaming)?Deduplicate\w*", _listed("group")),
    (r"Distinct", _by_whole_rows("group")),
    (r"TypedFilter", _by_whole_rows("filter")),
    (r"TakeOrderedAndProject|TopK|TopN", top),
    (r"(Arrow|Running|Batched\w+|CachedDoublePass)?Window(InPandas|Python)?", window),
    (r"\w+EvalPython", python),
    (r"Generate|\w+EvalPythonUDTF", generate),
    (r"Expand", expand),
    (r"MergeRows", _merge_rows),
    (r"DeserializeToObject|Map(Elements|Partitions|Groups)|CoGroup|FlatMapGroupsWithState", _into_objects),
    (r"SerializeFromObject|\w+In(Pandas|Arrow|R)\w*|Script\w*|SparkScript\w*|TransformWithState\w*", opaque),
    (
        r"(Columnar)?(Shuffle|Broadcast)?Exchange(Sink|Source)?|(Global|Local|Collect|WindowGroup)?Limit|"
        r"Streaming(Global|Local)Limit|(Shuffle|Broadcast|TableCache|Result)QueryStage|(ShuffleMap|Result)Stage|"
        r"(AQE|Custom)ShuffleRead(er)?|(Native|Velox)?ColumnarToRow|RowTo(Velox)?Columnar|(Shuffle)?Coalesce(Batches)?|"
        r"ResolvedHint|Sample|(Input)?Adapter|Subquery(Broadcast|AdaptiveBroadcast)?|WriteFiles|Repartition|"
        r"Offset|(Collect)?Tail|(SessionWindow)?StateStore(Save|Restore)|UpdatingSessions|WholeStageCodegen|"
        r"AppendColumns(WithObject)?|DeltaInvariantChecker|DeltaOptimizedWriter|CTERelationDef",
        _passes,
    ),
    (r"RepartitionByExpression|RebalancePartitions|EventTimeWatermark|CollectMetrics", _names),
]


@lru_cache(maxsize=1024)
def _rule_for(name: str) -> Rule:
    return next((rule for pattern, rule in _RULES if re.fullmatch(pattern, name)), _unknown)


class Operators:
    def __init__(self, plan: Plan, leaves: Leaves, *, is_cut: bool, is_analysed: bool) -> None:
        self._plan, self._leaves, self._lost = plan, leaves, CUT if is_cut else LOST
        self._is_analysed = is_analysed
        self._relations: dict[Value, Node] = {}
        """In an analysed plan, the table or view that each of their columns belongs to."""
        self._done: dict[Node, Rows] = {}
        self._names: dict[int, str] = {}
        self._ctes: dict[str, Rows] = {}
        self._so_far: Rows | None = None
        """In a round of a recursive CTE, what the earlier rounds gave."""

    def rows(self, node: Node, outer: Scope | None = None) -> Rows:
        if node not in self._done:
            self._done[node] = Rows().knowing([LOST])  # for a plan that refers to itself
            self._done[node] = self._rows(node, outer)
        return self._done[node]

    def _rows(self, node: Node, outer: Scope | None) -> Rows:
        name = node.name
        if name == "AdaptiveSparkPlan" and node.below:  # its last plan is the one that it started with
            return self.rows(node.below[-1], outer)
        if name.startswith("InMemory") or node.title.startswith("In-memory table"):
            return self._cached(node)
        if name in ("ReusedExchange", "CTERelationRef"):
            return self._again(node)
        if name == "UnionLoop" and len(node.below) == 2 and self._so_far is None:
            return self._recursive(node, outer)
        if name == "UnionLoopRef" and self._so_far:
            return self._so_far.giving(renamed(self._so_far.columns, _outputs(node)))
        if name in ("View", "SubqueryAlias") and node.children:
            return self._view(node, outer)
        inputs = [self.rows(child, outer) for child in node.children]
        if not inputs:
            return self._leaf(node, outer)
        if chooses := _CHOOSES.fullmatch(name):
            inputs[0] = inputs[0].knowing([Said("chooses", str(chooses.lastgroup))])
        if name == "CTERelationDef":
            self._ctes[node.arguments.partition(",")[0]] = inputs[0]
        if name == "WithCTE":
            return inputs[-1].knowing(fact for rows in inputs[:-1] for fact in rows.as_named())
        if name in ("Union", "Intersect", "Except"):
            return _set_operation(name, inputs).knowing(of_equal_width(inputs) if self._is_analysed else ())
        passes = _rule_for(name) is _passes or (_rule_for(name) is _names and not self._is_analysed)
        if passes and len(inputs) == 1 and name != "WriteFiles":
            return inputs[0]
        source = inputs[0] if len(inputs) == 1 else side_by_side(inputs)
        source = self._with_ranges(node, self._as_listed(node, source))
        scope = self._scope(node, source, outer)
        if _JOIN.fullmatch(name):
            rows = self._join(node, inputs[0], inputs[-1], source, scope)
        elif name == "MergeRows" and (len(lists_in(node.arguments)) == 1 or MORE.search(node.arguments)):
            rows = merged_by_name(node, source, self._plan.physical)
        else:
            rows = _rule_for(name)(node, source, scope)
        named = list(mentions(node, source, rows, self._relations, self._plan) if self._is_analysed else ())
        if self._is_analysed and self._leaves.follows_delta and _is_a_streams_source(node, source, rows):
            named.append(all_named(source))
        return rows.knowing([*scope.facts, *named])

    def _view(self, node: Node, outer: Scope | None) -> Rows:
        """The rows of a view or an alias. A view that lasts needs all the columns that it was made with."""
        rows = self.rows(top := node.children[0], outer)
        view = lasting_view(node, rows, self._leaves.memory.names)
        if (view or node.name == "View") and only_casts(top, rows, is_lasting=bool(view)):
            columns = (column._replace(value=column.value.inputs[0]) for column in rows.columns)
            rows = self.rows(top.children[0], outer).giving(columns)
        if view is None:
            return rows
        own = tuple(column._replace(value=replace(column.value)) for column in rows.columns)
        self._relations |= {column.value: node for column in own}
        tables = (*rows.datasets(), *(fact.dataset for fact in rows.facts if isinstance(fact, Direct)))
        facts = (fact for fact in rows.facts if not isinstance(fact, Direct))
        return Rows(list(own)).knowing([*facts, Seen(view, own, tables), Direct(view), all_named(rows)])

    def _recursive(self, node: Node, outer: Scope | None) -> Rows:
        """The rows of a recursive CTE. In each round, a value may move on by one column."""
        anchor, step = node.below
        rows = before = self.rows(anchor, outer)
        for _ in rows.columns[:_MOST_ROUNDS]:
            again = Operators(self._plan, self._leaves, is_cut=self._lost is CUT, is_analysed=self._is_analysed)
            again._ctes, again._so_far = self._ctes, rows
            before, rows = rows, _set_operation("Union", [rows, again.rows(step, outer)])
        if len(rows.columns) > _MOST_ROUNDS and _origins(before) != _origins(rows):
            rows = rows.knowing([_STILL_MOVING])
        return rows.giving(renamed(rows.columns, outputs)) if (outputs := _outputs(node)) else rows

    def _scope(self, node: Node, source: Rows, outer: Scope | None) -> Scope:
        inner: Iterator[Node] = iter(node.inner)  # in the order of their expressions
        met: dict[int, Node | None] = {}

        def subquery(id_: int, scope: Scope) -> Rows | None:
            tree = self._plan.subqueries.get(id_) or next(inner, None) or met.get(id_)
            met[id_] = tree
            return self.rows(tree, scope) if tree else None

        scope = Scope(source, outer, subquery, None if "Input" in node.fields else self._lost)
        # Where a list is cut, the column that is meant may be one that was left out.
        if "Arguments" in node.fields and "Input" not in node.fields and NO_ID not in scope.attributes:
            self._names.update((id_, column.name) for id_, column in scope.attributes.items())
            scope.earlier = self._names
        return scope

    def _as_listed(self, node: Node, source: Rows) -> Rows:
        """The rows as a formatted operator lists its input. What is new there came from something not understood."""
        listed = node.fields.get("Input")
        if listed is None or len(node.children) > 1 or node.counts.get("Input", 0) == 0:
            return source
        ids = [column.id for column in source.columns]
        if len(ids) == node.counts["Input"] and NO_ID not in ids and f"#{ids[-1]}" in listed[-22:]:
            return source
        named = attributes(inside(listed), node.counts["Input"])
        if len(named) == len(ids) and all(id_ in (NO_ID, new.id) for id_, new in zip(ids, named, strict=True)):
            return source.giving(renamed(source.columns, named))
        return source.giving(self._scope(Node(""), source, None).known(inside(listed), node.counts["Input"]))

    def _with_ranges(self, node: Node, source: Rows) -> Rows:
        """The rows with the column that a logical Range does not print, from the first mention of an unknown `id`."""
        unnamed = [place for place, c in enumerate(source.columns) if c.id == NO_ID and c.name == "id"]
        if not unnamed:
            return source
        known = source.scope()
        ids = dict.fromkeys(id_ for id_ in map(int, _RANGE_ID.findall(node.arguments)) if id_ not in known)
        columns = list(source.columns)
        for place, id_ in zip(unnamed, ids, strict=False):
            columns[place] = columns[place]._replace(id=id_)
        return source.giving(columns)

    def _leaf(self, node: Node, outer: Scope | None) -> Rows:
        if not LEAF.fullmatch(node.name):
            return _unknown(node, Rows(), self._scope(node, Rows(), None))
        rows = self._leaves.rows(node)
        if self._is_analysed and "RDD" not in node.name:  # one that is known is a plan of its own
            self._relations |= {column.value: node for column in rows.columns if not column.value.gap}
            rows = rows.knowing(map(Direct, rows.datasets()))
        rows = rows.knowing([Shown.ANALYSED if self._is_analysed else Shown.OPTIMISED])
        conditions = [node.fields.get(label, "") for label in ("PartitionFilters", "RequiredDataFilters")]
        if node.title.startswith("hive"):
            conditions += [f"[{listed}]" for listed in lists_in(node.arguments)[1:]]
        scope = self._scope(Node("", fields={"Input": ""}), rows, outer)
        parts = (part for listed in conditions if "#" in listed for part in scope.parts(inside(listed)))
        return rows.knowing([clause for part in parts for clause in scope.clauses("filter", part)]).knowing(scope.facts)

    def _cached(self, node: Node) -> Rows:
        if not node.below:
            return Rows().knowing([Gap(Reason.UNSUPPORTED, "a cached plan that is not shown")])
        rows = self.rows(node.below[0])
        if node.name == "InMemoryRelation":
            return rows.giving(renamed(rows.columns, columns_in(node.arguments)[1]))
        by_id, by_name = rows.scope(), {column.name: column for column in rows.columns}
        if len(by_name) < len(rows.columns):
            by_name = {}
        found = ((named, by_id.get(named.id) or by_name.get(named.name)) for named in _outputs(node))
        return rows.giving(Attribute(*named, column.value if column else Value(gap=CUT)) for named, column in found)

    def _again(self, node: Node) -> Rows:
        """Rows that another operator made, under new ids."""
        if node.name == "CTERelationRef":
            rows = self._ctes.get(node.arguments.partition(",")[0])
        else:
            number = re.search(r"id: (\d{1,9})", node.title)
            original = self._plan.numbered.get(int(number[1])) if number else None
            rows = self.rows(original) if original else None
        if rows is None:
            gap = Gap(Reason.UNSUPPORTED, f"a {node.name} of something that the plan does not show")
            return Rows([Attribute(*named, Value(gap=gap)) for named in _outputs(node)]).knowing([gap])
        return rows.giving(renamed(rows.columns, _outputs(node)))

    def _join(self, node: Node, left: Rows, right: Rows, both: Rows, scope: Scope) -> Rows:
        if streamed := _OF_TWO_STREAMS.match(node.arguments):  # it prints as arguments what others have as fields
            node = Node(node.name, fields=dict(zip(_JOIN_FIELDS, streamed.groups(), strict=True)))
        kind = node.fields.get("Join type", node.arguments[:60].partition(", ")[0])
        keys = (inside(node.fields.get(label, "")) for label in ("Left keys", "Right keys"))
        keyed = [[[*scope.clauses("join", part)] for part in scope.parts(listed)] for listed in keys]
        marked = scope.marked(node.fields.get("Join condition") or _HINTS.sub("", _EXISTENCE.sub("", node.arguments)))
        if node.name == "LateralJoin" and node.inner:
            both = side_by_side([both, self.rows(node.inner[0], scope)])
            scope = self._scope(Node(""), both, None)
            marked = scope.marked(node.arguments.partition("], ")[2])
        rest = [
            *scope.clauses("join", marked if "Join condition" in node.fields else marked.partition(", ")[2] or marked)
        ]
        clauses = [*(clause for side in keyed for key in side for clause in key), *rest]
        together = [*(own + other for own, other in zip(*keyed, strict=False)), *([clause] for clause in rest)]
        columns = left.columns if re.search("Semi|Anti|Existence", kind) else both.columns
        columns = _intersected(node, left, both) or columns if "LeftSemi" in kind else columns
        if existence := _EXISTENCE.search(kind):
            found = called("exists", (clause.value for clause in clauses))
            columns = [*columns, Attribute(existence[1], int(existence[2]), found)]
        return Rows(columns, both.facts).knowing([*clauses, _joining(kind, left, right, together)])


def _is_a_streams_source(node: Node, source: Rows, rows: Rows) -> bool:
    """Whether it is the projection by which Spark gives a batch's columns the ids that the stream's query has."""
    is_same = [column.name for column in source.columns] == [column.name for column in rows.columns]
    is_on_files = node.name == "Project" and node.children[0].name == "Relation"
    return is_on_files and is_same and {c.id for c in source.columns}.isdisjoint(c.id for c in rows.columns)


def _joining(printed: str, left: Rows, right: Rows, conditions: list[list[Clause]]) -> Joining:
    found = _JOIN_KIND.search(printed)
    kind = found[0].lower() if found else "inner"
    side = sorted((left if kind == "right" else right).datasets(), key=repr)
    values = tuple(tuple(clause.value for clause in each) for each in conditions if each)
    return Joining("left" if kind == "right" else kind, tuple(side), values)


def _intersected(node: Node, left: Rows, both: Rows) -> list[Attribute]:
    """The columns of INTERSECT, which runs as a semi join with nulls equal. Their values come from both sides."""
    own, other = (_NULL_SAFE_KEY.findall(node.fields.get(f"{side} keys", "")) for side in ("Left", "Right"))
    partners, known = dict(zip(map(int, own), map(int, other), strict=False)), both.scope()
    if len(own) != len(other) or not all(partners.get(column.id) in known for column in left.columns):
        return []
    return [c._replace(value=any_of([c.value, known[partners[c.id]].value])) for c in left.columns]


def _outputs(node: Node) -> list[Named]:
    if "Output" in node.fields:
        return attributes(inside(node.fields["Output"]), node.counts.get("Output"))
    return columns_in(node.arguments)[1]


def _origins(rows: Rows) -> list[set[tuple[object, str]]]:
    """For each column, the columns of datasets that it is made of."""
    return [{(v.dataset, v.text) for v in behind([column.value]) if v.dataset} for column in rows.columns]


def _set_operation(name: str, inputs: list[Rows]) -> Rows:
    first, everything = inputs[0], side_by_side(inputs)
    if [rows.columns[0].name for rows in inputs if rows.columns] == ["vcol", "vcol"]:
        name = "Except"  # EXCEPT ALL runs as a union that counts one side's rows up and the other's down
    if name != "Union":
        everything = everything.knowing(Clause("filter", column.value) for column in everything.columns)
    if name == "Except":
        return everything.giving(first.columns)
    missing = Attribute("", NO_ID, Value(gap=LOST))
    columns = [
        rows.columns if len(rows.columns) == len(first.columns) else [missing] * len(first.columns) for rows in inputs
    ]
    united = (same[0]._replace(value=any_of([c.value for c in same])) for same in zip(*columns, strict=False))
    return everything.giving(united)
