"""The columns that an operator gives, and its expressions read against the columns that reach it."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from lineage_miner.core.model import Gap, How, Reason
from lineage_miner.parse.ir import Name
from lineage_miner.parse.plans.masking import INPUT, is_misread, masked
from lineage_miner.parse.plans.trees import MORE, NO_ID, attributes, is_balanced, split, without_more

SORTED_BY = "sorted_by"
_CALL = re.compile(r"(?:partial_|merge_)?(\w+)\((.*)\)", re.DOTALL)
_PASSES = frozenset(
    "collect_list collect_set first last any_value explode posexplode inline element_at knownnotnull slice reverse "
    "max_by min_by max min sort_array".split()
)
_ORDERS = ("max", "min", "sort_array")
_TWINS = Gap(Reason.AMBIGUOUS_COLUMN, "two fields of one name in a struct")

CUT = Gap(Reason.CUT_PLAN, "spark.sql.debug.maxToStringFields cut a list")
LOST = Gap(Reason.UNSUPPORTED, "a column whose origin the plan does not show")
_MISREAD = Gap(Reason.UNSUPPORTED, "which inputs are conditions, since a literal holds a bracket")

_ID = re.compile(r"#(\d{1,18})L?(?!\w)")
_MARK = re.compile(r"\0(\d+)\x01")
_SUBQUERY = re.compile(
    r"(?:ReusedSubquery )?(?:Subquery )?\b(scalar-subquery|lateral-subquery|subquery|exists|list)#(\d{1,18})"
    r"(?:, \[id=#\d+\]| \[[^\[\]]*\])"
)
_ITEM_END = re.compile(r"(?:#\d{1,18}L?|\x01)(?:, |$)")
_ALIAS = re.compile(r"(.*)#(\d{1,18})L?", re.DOTALL)
_STRAY = re.compile(r"(lambda \w+|\[id=|[\w`)\]]?)#(\d{1,18})L?(?!\w)")
_LAMBDA = re.compile(r"lambda \w+#\d+L?$")
_CONSTANTS = re.compile(r" (?:IN \(|INSET )[^\0]*$")
_UDF_ID = re.compile(r"\)#\d+L?")
_BY_OPTIMISER = ("dynamicpruning", "might_contain(", "bloomfilter(")


class Query(NamedTuple):
    """SQL, without its literals, that a database ran for Spark."""

    shape: str


Dataset = Name | Query


@dataclass(eq=False, slots=True)
class Value:
    """A dataset's column, an expression of other values, or with a `gap` one that the plan does not show."""

    text: str = "?"
    inputs: tuple[Value, ...] = ()
    dataset: Dataset | None = None
    gap: Gap | None = None
    fields: dict[str, Value] | None = None
    """Where it is a struct that was built in the plan."""
    written: str = ""
    """Its text with the literals, which only a digest may outlive."""

    @property
    def is_constant(self) -> bool:
        return not (self.inputs or self.dataset or self.gap)


CONSTANT = Value()


class Attribute(NamedTuple):
    name: str
    id: int
    value: Value


class Clause(NamedTuple):
    how: How
    value: Value


class Seen(NamedTuple):
    """A view that the rows came through. The plan shows the tables behind it."""

    view: Name
    columns: tuple[Attribute, ...]
    tables: tuple[Dataset, ...]


class Direct(NamedTuple):
    """A dataset that an analysed plan names outside every view."""

    dataset: Dataset


class Mention(NamedTuple):
    """Values that the job names, whether or not they reach its result."""

    values: tuple[Value, ...]
    is_sure: bool = True
    """If not, they may have gone by a `*`."""


class Shown(Enum):
    """What the log shows of the query behind some rows."""

    ANALYSED = "the plan before the optimiser"
    OPTIMISED = "only what the optimiser left"


class Joining(NamedTuple):
    """What the clauses of a join do not tell: its kind, and which of them belong together."""

    kind: str
    side: tuple[Dataset, ...]
    conditions: tuple[tuple[Value, ...], ...]
    """Each is an expression, or two keys that must be equal."""


class Said(NamedTuple):
    """Something that a job does and that leaves no mark on any edge, as a line of its shape."""

    word: str
    rest: str


Fact = Joining | Said | Dataset | Clause | Gap | Seen | Direct | Mention | Shown


@dataclass(slots=True)
class Rows:
    columns: list[Attribute] = field(default_factory=list)
    facts: dict[Fact, None] = field(default_factory=dict)
    """In the order in which they were met."""
    hidden: dict[int, Attribute] = field(default_factory=dict)
    """The inputs of a partial aggregate, which its later stages still name."""
    partial: list[Value] = field(default_factory=list)
    """What its functions were."""

    def scope(self) -> dict[int, Attribute]:
        return self.hidden | {column.id: column for column in self.columns}

    def giving(self, columns: Iterable[Attribute]) -> Rows:
        return Rows(list(columns), self.facts, self.hidden, self.partial)

    def knowing(self, facts: Iterable[Fact]) -> Rows:
        more = dict.fromkeys(facts)
        return Rows(self.columns, self.facts | more, self.hidden, self.partial) if more else self

    def datasets(self) -> list[Dataset]:
        return [fact for fact in self.facts if isinstance(fact, Name | Query)]

    def roots(self) -> list[Value]:
        return [column.value for column in self.columns] + [f.value for f in self.facts if isinstance(f, Clause)]

    def gaps(self) -> set[Gap]:
        return {f for f in self.facts if isinstance(f, Gap)} | {v.gap for v in behind(self.roots()) if v.gap}

    def as_named(self) -> list[Fact]:
        """What is left of these rows if nothing takes them: all that they name, and no source or clause."""
        kept = (fact for fact in self.facts if isinstance(fact, Seen | Direct | Mention | Shown))
        return [*kept, Mention(tuple(fact.value for fact in self.facts if isinstance(fact, Clause)))]


def side_by_side(parts: list[Rows]) -> Rows:
    return Rows([c for rows in parts for c in rows.columns], {fact: None for rows in parts for fact in rows.facts})


def called(function: str, inputs: Iterable[Value]) -> Value:
    given = dict.fromkeys(inputs)
    distinct = tuple(value for value in given if not value.is_constant)
    written = ", ".join(dict.fromkeys(value.written for value in given if value.is_constant and value.written))
    return Value(f"{function}({', '.join(INPUT * len(distinct))})" if distinct else "?", distinct, written=written)


def any_of(values: list[Value]) -> Value:
    """A column whose rows come from several, as in a union."""
    if len(values) == 1:
        return values[0]
    united = called("union", values)
    return united.inputs[0] if len(united.inputs) == 1 else united


def behind(roots: Iterable[Value], done: Container[Value] = ()) -> Iterator[Value]:
    """Each value once, after all its inputs. It does not go past those that are `done`."""
    seen: set[Value] = set()
    pending = [(value, False) for value in reversed(list(roots))]
    while pending:
        value, is_ready = pending.pop()
        if is_ready:
            yield value
        elif value not in seen and value not in done:
            seen.add(value)
            pending += [(value, True), *((inner, False) for inner in reversed(value.inputs))]


Fields = dict[str, Value]


def _field_of(value: Value, following: str) -> tuple[Value, str]:
    """The field that the text after a struct names, and the rest of that text."""
    while value.fields and following.startswith("."):
        names = (name for name in value.fields if re.match(rf"\.{re.escape(name)}(?!\w)", following, re.IGNORECASE))
        if (name := max(names, key=len, default=None)) is None:
            break
        value, following = value.fields[name], following[len(name) + 1 :]
    return value, following


def _fields_in(text: str, value_of: Callable[[str], Value], spelled: Callable[[str], str]) -> Fields | None:
    """The fields of a struct that is built in place, or of the structs in an array."""
    call = _CALL.fullmatch(text)
    if not call or not is_balanced(call[2]) or MORE.search(call[2]) or not (parts := split(call[2])):
        return None
    function = call[1]
    if function in ("struct", "named_struct") and not len(parts) % 2 and INPUT not in "".join(parts[::2]):
        return _named([(name, value_of(member)) for name, member in zip(parts[::2], parts[1::2], strict=True)])
    if function == "arrays_zip" and not len(parts) % 2:  # its names follow its arrays
        half = len(parts) // 2
        return _named([(name, called(function, [value_of(p)])) for p, name in zip(parts, parts[half:], strict=False)])
    if function == "struct":
        return _named([(spelled(part).rpartition("#")[0], value_of(part)) for part in parts])
    if function == "array":
        return _united([value_of(part).fields or {} for part in parts])
    if function in _PASSES and (fields := (whole := value_of(parts[0])).fields):
        others = called(SORTED_BY, [*([whole] if function in _ORDERS else []), *map(value_of, parts[1:])])
        return {name: called(function, [member, others]) for name, member in fields.items()}
    return None


def _named(members: list[tuple[str, Value]]) -> Fields:
    fields: Fields = {}
    for name, value in members:
        if (twin := fields.setdefault(name, value)) is not value and _origins(twin) != _origins(value):
            fields[name] = Value(gap=_TWINS)
    return fields


def _united(structs: list[Fields]) -> Fields | None:
    if any(list(fields) != list(structs[0]) for fields in structs):
        return None
    return {name: any_of([fields[name] for fields in structs]) for name in structs[0]}


def _origins(value: Value) -> set[object]:
    return {inner.gap or (inner.dataset, inner.text) for inner in behind([value]) if inner.dataset or inner.gap}


Subqueries = Callable[[int, "Scope"], Rows | None]


class Scope:
    """`marked` text has a numbered mark in the place of each column. The other methods take such text."""

    def __init__(self, rows: Rows, outer: Scope | None, subqueries: Subqueries, lost: Gap | None) -> None:
        """`lost` is the gap for an id that is not in scope; None where that can only be part of a literal."""
        self.attributes = rows.scope()
        self.facts: list[Fact] = []
        """What its subqueries bring."""
        self.earlier: dict[int, str] = {}
        """The names of columns elsewhere in the plan."""
        self._outer, self._subqueries, self._lost = outer, subqueries, lost
        self._marked: list[Attribute] = []
        self._printed: list[str] = []

    def marked(self, text: str) -> str:
        text = text.replace("\0", "").replace("\x01", "")
        if "subquery#" in text or "exists#" in text or "list#" in text:
            text = _SUBQUERY.sub(self._subquery, text)
        pieces, end = [], len(text)
        for found in reversed(list(_ID.finditer(text))):  # backwards, since a name may hold other ids
            if found.end() <= end and (attribute := self._named(text, found.start(), int(found[1]))):
                start = found.start() - len(attribute.name)
                pieces += [text[found.end() : end], self._mark(attribute, text[start : found.end()])]
                end = start
        return text[:end] + "".join(reversed(pieces))

    def _mark(self, attribute: Attribute, printed: str = "") -> str:
        self._marked.append(attribute)
        self._printed.append(printed)
        return f"\0{len(self._marked) - 1}\x01"

    def spelled(self, text: str) -> str:
        """Marked text as it was."""
        return _MARK.sub(lambda mark: self._printed[int(mark[1])], text)

    def _named(self, text: str, end: int, id_: int) -> Attribute | None:
        attribute = self.attributes.get(id_)
        if attribute and text[max(0, end - len(attribute.name)) : end].lower() == attribute.name.lower():
            return attribute
        # A logical plan prints BETWEEN, NVL and their kin with the ids that they had at first.
        if attribute is None and (name := self.earlier.get(id_)) and text.endswith(name, 0, end):
            same = [column for column in self.attributes.values() if column.name == name]
            if len(same) == 1 and not text.endswith(f"outer({name}", 0, end):
                return same[0]._replace(id=id_)
        return self._outer._named(text, end, id_) if self._outer else None

    def _subquery(self, found: re.Match[str]) -> str:
        kind, rows = found[1], self._subqueries(int(found[2]), self)
        if rows is None:
            self.facts.append(gap := Gap(Reason.UNSUPPORTED, "a subquery that the plan does not show"))
            return self._mark(Attribute("", NO_ID, Value(gap=gap)))
        self.facts += rows.facts
        values = [column.value for column in rows.columns]
        value = CONSTANT if kind == "exists" else values[0] if len(values) == 1 else called("struct", values)
        return self._mark(Attribute("", NO_ID, value))

    def value(self, text: str) -> Value:
        pieces = _MARK.split(text)
        inputs = [self._marked[int(number)] for number in pieces[1::2]]
        if len(inputs) == 1 and not pieces[0] and not pieces[2]:
            return inputs[0].value
        values = []
        for place, attribute in enumerate(inputs, 1):
            value, pieces[2 * place] = _field_of(attribute.value, pieces[2 * place])
            values.append(value)
        template = INPUT.join(pieces[::2])
        if template == INPUT:
            return values[0]
        template = _without_udf_ids(template) if ")#" in template else template
        value = Value(masked(template), tuple(values), gap=self._gap(template), written=template)
        if "struct(" in template or "arrays_zip(" in template or any(inner.fields for inner in values):
            value.fields = _fields_in(text, self.value, self.spelled)
        return value if values or value.gap else Value(written=template)

    def _gap(self, template: str) -> Gap | None:
        # A long list of constants is cut too, and nothing is lost by that.
        cuts = (more.start() for more in MORE.finditer(template))
        if any(not _CONSTANTS.search(template[max(0, cut - 2000) : cut]) for cut in cuts):
            return CUT
        if is_misread(template):
            return _MISREAD
        strays = [int(id_) for before, id_ in _STRAY.findall(template) if len(before) == 1] if "#" in template else []
        return self._lost or LOST if any(self._lost or id_ in self.attributes for id_ in strays) else None

    def items(self, text: str) -> list[Attribute]:
        """The columns for a list of columns and of `expression AS name#id`."""
        text, more = without_more(text)
        found, start = [], 0
        for end in _ITEM_END.finditer(text):
            item = text[start : end.end()].removesuffix(", ")
            if end.end() == len(text) or _is_whole(item):
                found.append(self._item(item))
                start = end.end()
        if start < len(text):
            found.append(Attribute("", NO_ID, Value(gap=LOST)))
        return found + [Attribute("", NO_ID, Value(gap=CUT))] * more

    def _item(self, item: str) -> Attribute:
        if mark := _MARK.fullmatch(item):
            return self._marked[int(mark[1])]
        expression, alias = _at_alias(item)
        if mark := _MARK.fullmatch(alias):  # it takes the place of a column
            return self._marked[int(mark[1])]._replace(value=self.value(expression))
        named = _ALIAS.fullmatch(self.spelled(alias))
        value = self.value(expression) if expression != item and named else Value(gap=self._lost or LOST)
        return Attribute(named[1], int(named[2]), value) if named else Attribute("", NO_ID, value)

    def known(self, text: str, count: int | None = None) -> list[Attribute]:
        """A plain list of columns, from text that is not marked."""
        lost = Value(gap=self._lost or LOST)
        return [
            Attribute(name, id_, Value(gap=CUT) if id_ == NO_ID else found.value if found else lost)
            for name, id_ in attributes(text, count)
            for found in [self.attributes.get(id_)]
        ]

    def parts(self, text: str) -> list[str]:
        """The marked items of a list, from text that is not marked."""
        return split(self.marked(text))

    def clauses(self, how: How, text: str) -> Iterator[Clause]:
        """One for each part of a condition or a list, leaving out those by which the optimiser only saves work."""
        for part in _conjuncts(text) if how in ("filter", "join") else split(text):
            if not any(word in part for word in _BY_OPTIMISER) and not (value := self.value(part)).is_constant:
                yield Clause(how, value)


def _without_udf_ids(text: str) -> str:
    """A text less the id in a Python function's `f(x#1)#2`. With no column in its brackets, `max(x)#2` is a name."""
    starts, ends = [], set()
    for mark in re.finditer(r"[()]", text):
        if mark[0] == "(":
            starts.append(mark.end())
        elif starts and ((start := starts.pop()) == mark.start() or text.find(INPUT, start, mark.start()) >= 0):
            ends.add(mark.start())
    return _UDF_ID.sub(lambda found: ")" if found.start() in ends else found[0], text)


def _is_whole(item: str) -> bool:
    if _MARK.fullmatch(item):
        return True
    if " AS " in item:  # with the id of a column in scope, only if it is the whole alias
        return bool(
            _MARK.fullmatch(item.rpartition(" AS ")[2]) if item[-1] == "\x01" else not _LAMBDA.search(item[-80:])
        )
    return item[-1] != "\x01" and is_balanced(item)


def _at_alias(item: str) -> tuple[str, str]:
    """A text split at its likeliest ` AS `: outside brackets, with no column after it. Literals may contain one too."""
    places = [found.start() for found in re.finditer(" AS ", item)][:50]
    outside = [place for place in places if is_balanced(item[:place])] or places
    last = [place for place in outside if INPUT not in item[place:]]
    if len(last) > 1 and not re.search(r"[(`]", item[last[0] :]):  # no made-up name, so the rest is of a literal
        del last[:-1]
    place = next(iter(last or outside), None)
    return (item, item) if place is None else (item[:place], item[place + 4 :])


def _conjuncts(text: str) -> Iterator[str]:
    pending = [text]
    while pending:
        part = pending.pop()
        middle = _middle_and(part) if len(pending) < 500 else None
        if middle is None:
            yield part
        else:
            pending += [part[middle + 5 : -1], part[1:middle]]


def _middle_and(text: str) -> int | None:
    """In `(a AND b)`, where the AND is."""
    depth = 0
    for mark in reversed(list(re.finditer(r"[()]| AND ", text))) if text[:1] + text[-1:] == "()" else ():
        if mark[0] == " AND " and depth == 1:
            return mark.start()
        if not (depth := depth + {")": 1, "(": -1}.get(mark[0], 0)):
            break
    return None
