"""A plan's text as a tree of nodes, whether it is formatted (a block for each) or extended (a line for each)."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from lineage_miner.core.model import NotUnderstoodError, Reason

_MAX_CHARACTERS = 32_000_000
MAX_DEPTH = 2000
_INDENT = 3
_BRANCH = re.compile(r"[ :]*[+:]- ")
_WITHIN_A_NAME = re.compile(r"\n(?![ :]*[+:]- )")
_HEADING = re.compile(r"[*~'!]*(?:\(\d+\))? ?(Execute )?(?:Photon|Gpu|Comet)?(\w*)[ ]?(.*)", re.DOTALL)
_NUMBERED = re.compile(r"( *)(.*) \((\d+)\)(?:, Statistics\(.*| \(columnarIn.*)?")
_NUMBER = re.compile(r" \((\d{1,9})\)")
_MOST_REPEATS = 30
_BLOCK = re.compile(r"\n\n\((\d+)\) ")
_FIELD = re.compile(
    r"\n(Output|Input|Arguments|Condition|Keys|Functions|Aggregate Attributes|Results|Left keys|Right keys|Join type|"
    r"Join condition|Location|Batched|Format|ReadSchema|SelectedBucketsCount|Bucketed|\w*Filters|Pushed\w+|"
    r"Limit|Accumulated)"
    r"(?: \[(\d+)\])? ?: "
)
_SUBQUERY = re.compile(r"\nSubquery:\d+ Hosting operator id = \d+ Hosting Expression = ")
_SUBQUERY_ID = re.compile(r"(?:subquery|dynamicpruning)#(\d+)")
_ANALYSED, _OPTIMISED = "== Analyzed Logical Plan ==\n", "\n== Optimized Logical Plan ==\n"
_SELECT_LIST = re.compile(r"'Project (\[.*)")
_BARE_NAME = re.compile(r"(?:^\[|, )'(?:\w+\.)*(\w+)(?=, |\]$| as )")
_RESOLVED = re.compile(r"(?m)(?:^|- )~?(?!Unresolved)\w*(?:Relation|RDD|Project)")
_PHOTON = "\n== Photon Explanation =="
_CUT_OFF = re.compile(r"\d more characters\s*$")

NO_ID = -1
MORE = re.compile(r"\.\.\. (1?\d{1,4}) more fields?")
_ID = re.compile(r"#(\d{1,18})L?(?:, ?|$)")
_MARKS = re.compile(r"[()\[\]]|, ")
_MORE_AT_END = re.compile(rf"(?:, ?)?{MORE.pattern}$")


@dataclass(eq=False, slots=True)
class Node:
    name: str
    title: str = ""
    """What follows the name in the heading of a block."""
    fields: dict[str, str] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    """How many items a field says that it has."""
    children: list[Node] = field(default_factory=list)
    inner: list[Node] = field(default_factory=list)
    """Plans that it holds rather than reads: subqueries, a cached plan, a command's query."""

    @property
    def arguments(self) -> str:
        return self.fields.get("Arguments", "")

    @property
    def below(self) -> list[Node]:
        return self.children or self.inner

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.inner + node.children)


@dataclass
class Plan:
    physical: Node
    logical: Node | None = None
    """The analysed plan of an extended text. It still has what the optimiser removed."""
    numbered: dict[int, Node] = field(default_factory=dict)
    subqueries: dict[int, Node] = field(default_factory=dict)
    """Those of a formatted plan, by the id of the expression that stands for each."""
    select_lists: list[set[str]] = field(default_factory=list)
    """The bare names in each projection of the parsed plan that is not yet resolved."""
    is_as_written: bool = False
    """Whether those are all its projections, as for a query in SQL that reads no view."""

    @cached_property
    def own_projections(self) -> set[int]:
        """The ids of the nodes that Spark itself may have put under a window, or over a generator."""
        pairs = [(node, child) for node in (self.logical or self.physical).walk() for child in node.children]
        under = {id(child) for node, child in pairs if node.name == "Window"}
        return under | {id(node) for node, child in pairs if child.name == "Generate"}


def parse(text: str) -> Plan:
    if len(text) > _MAX_CHARACTERS:
        raise NotUnderstoodError(Reason.TOO_COMPLEX, f"a plan of more than {_MAX_CHARACTERS:,} characters")
    if _CUT_OFF.search(text[-40:]):
        raise NotUnderstoodError(Reason.CUT_PLAN, "spark.sql.maxPlanStringLength cut the plan")
    logical, is_extended, rest = text.partition(_ANALYSED)[2].partition(_OPTIMISED)
    if is_extended and text.startswith("== Parsed"):
        physical = rest.partition("\n== Physical Plan ==\n")[2].partition(_PHOTON)[0]
        parsed = text.partition(_ANALYSED)[0]
        return Plan(
            _tree(_lines(physical)),
            _tree(_lines(_without_schema(logical))),
            select_lists=[set(_BARE_NAME.findall(listed.lower())) for listed in _SELECT_LIST.findall(parsed)],
            is_as_written=not (_RESOLVED.search(parsed) or "- View (" in logical or " more field" in parsed),
        )
    if not text.startswith("== Physical Plan ==\n") or not _BLOCK.search(text):
        raise NotUnderstoodError(Reason.CUT_PLAN, "spark.sql.ui.explainMode is neither formatted nor extended")
    return _formatted(text.partition("\n")[2].partition(_PHOTON)[0])


def one_line(text: str) -> Node:
    name, rest = _heading(text)
    return Node(name, fields={"Arguments": rest.rstrip("\n")})


def _heading(text: str) -> tuple[str, str]:
    found = _HEADING.match(text)
    assert found
    return found[2].removesuffix("Exec"), found[3]


def _without_schema(text: str) -> str:
    first, _, rest = text.partition("\n")
    is_schema = rest and ": " in first and not _BRANCH.match(rest) and not first.endswith("(")
    return rest if is_schema else text


def _lines(text: str) -> Iterator[tuple[int, Node]]:
    """Each node with its column. A line that is no branch of the tree goes on from the last."""
    nodes: list[tuple[int, list[str]]] = []
    for line in text.strip("\n").split("\n"):
        column = branch.end() if (branch := _BRANCH.match(line)) else 0
        is_deeper = nodes and column > nodes[-1][0] + 2 * _INDENT
        if not nodes or (column and not column % _INDENT and not is_deeper and not line[column:][:1].islower()):
            nodes.append((column, []))
        nodes[-1][1].append(line if nodes[-1][1] else line[column:])
    return ((column, one_line("\n".join(parts))) for column, parts in nodes)


def _tree(placed: Iterable[tuple[int, Node]]) -> Node:
    above: list[tuple[int, Node]] = []
    for column, node in placed:
        while len(above) > 1 and above[-1][0] >= column:
            above.pop()
        if above:
            parent_column, parent = above[-1]
            (parent.inner if column - parent_column > _INDENT else parent.children).append(node)
        above.append((column, node))
        if len(above) > MAX_DEPTH:
            raise NotUnderstoodError(Reason.TOO_COMPLEX, f"a plan more than {MAX_DEPTH:,} operators deep")
    if not above:
        raise NotUnderstoodError(Reason.UNPARSABLE, "a plan with no operators")
    return above[0][1]


def _formatted(text: str) -> Plan:
    main, *subqueries = _SUBQUERY.split(text.replace("\n===== Subqueries =====\n", ""))
    sections = [_BLOCK.split(section) for section in (main, *subqueries)]
    blocks = {int(number): block for _, *rest in sections for number, block in zip(rest[::2], rest[1::2], strict=True)}
    numbered: dict[int, Node] = {}
    mentions = (number for section in sections for number in _NUMBER.findall(section[0]))
    if sum(len(blocks.get(int(number), "")) for number in mentions) > _MOST_REPEATS * len(text):
        raise NotUnderstoodError(Reason.TOO_COMPLEX, "a plan that repeats its operators too often")
    plan = Plan(_tree(_outline(sections[0][0], blocks, numbered)), None, numbered)
    for section in sections[1:]:
        host, _, outline = section[0].partition("\n")
        if outline.strip() and (ids := _SUBQUERY_ID.findall(host)):
            plan.subqueries.setdefault(int(ids[-1]), _tree(_outline(outline, blocks, numbered)))
    return plan


def _outline(text: str, blocks: dict[int, str], numbered: dict[int, Node]) -> Iterator[tuple[int, Node]]:
    for line in _WITHIN_A_NAME.sub(" ", text.strip("\n")).split("\n"):
        column = branch.end() if (branch := _BRANCH.match(line)) else 0
        if found := _NUMBERED.fullmatch(line, column):
            node = _block(blocks.get(int(found[3]), found[2]))
            if node.name.endswith("Join"):
                node.fields.setdefault("Join type", _heading(found[2])[1])
            numbered.setdefault(int(found[3]), node)
            yield column + len(found[1]), node
        elif line.strip() and not line.endswith("=="):  # but for `== Initial Plan ==`, every line has its number
            yield column, Node(_heading(line[column:].lstrip())[0])


def _block(text: str) -> Node:
    heading, *rest = _FIELD.split(text.rstrip("\n"))
    name, title = _heading(heading)
    node = Node(name, title.partition("[codegen id")[0].strip())
    for label, count, content in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        node.fields.setdefault(label, content)
        if count:
            node.counts.setdefault(label, int(count))
    return node


class Named(NamedTuple):
    """An attribute as a plan prints it: `name#id`."""

    name: str
    id: int


def is_balanced(text: str) -> bool:
    return text.count("(") == text.count(")") and text.count("[") == text.count("]")


def split(text: str) -> list[str]:
    """The items of a list, cut at the commas outside all brackets. Nothing is quoted, so names may contain both.

    >>> split("a, [b, c], f(d, e)")
    ['a', '[b, c]', 'f(d, e)']
    """
    parts, start, depth = [], 0, 0
    for mark in _MARKS.finditer(text):
        if mark[0] != ", ":
            depth += 1 if mark[0] in "([" else -1
        elif depth <= 0:
            parts.append(text[start : mark.start()])
            start, depth = mark.end(), 0
    return [*parts, text[start:]] if text else []


def lists_in(arguments: str) -> list[str]:
    """The contents of the arguments that are lists."""
    if not is_balanced(arguments):
        return arguments[arguments.find("[") + 1 : arguments.rfind("]")].split("], [")
    return [part[1:-1] for part in split(arguments) if part.startswith("[") and part.endswith("]")]


def inside(text: str) -> str:
    return text.removeprefix("[").removesuffix("]")


def without_more(text: str) -> tuple[str, int]:
    """A list without the note at its end of how many items were left out, and that number."""
    more = _MORE_AT_END.search(text, max(0, len(text) - 30))
    return (text[: more.start()], int(more[1])) if more else (text, 0)


def attributes(text: str, count: int | None = None) -> list[Named]:
    """The columns of a list. Those that were left out have no name and NO_ID.

    >>> attributes("a, b#1, corr(x#2, y#3)#4L, ... 1 more fields")
    [Named(name='a, b', id=1), Named(name='corr(x#2, y#3)', id=4), Named(name='', id=-1)]
    """
    text, more = without_more(text)
    found = _attributes(text, balanced=True)
    if found is None or count not in (None, len(found) + more):
        found = _attributes(text, balanced=False) or []
    return found + [Named("", NO_ID)] * more


def _attributes(text: str, *, balanced: bool) -> list[Named] | None:
    found, start, seen, depth = [], 0, 0, 0
    for end in _ID.finditer(text):
        depth += text.count("(", seen, end.start()) - text.count(")", seen, end.start())
        seen = end.start()
        if not (balanced and depth):
            found.append(Named(text[start : end.start()], int(end[1])))
            start = end.end()
    return found if start == len(text) else None


def last_list(arguments: str) -> str | None:
    """The contents of the last list, found from its end so that no literal before it matters."""
    end = arguments.rfind("]")
    depth = 0
    for mark in reversed(list(re.finditer(r"[\[\]]", arguments[: end + 1]))):
        if not (depth := depth + (1 if mark[0] == "]" else -1)):
            return arguments[mark.end() : end]
    return None
