"""Turns the shape of a plan into its effects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

import msgspec

from lineage_miner.assets.names import JDBC
from lineage_miner.core.dialects import DIALECTS, Dialect
from lineage_miner.core.model import HOWS, STAR, Gap, How, Reason, chain
from lineage_miner.parse.ir import (
    Alias,
    Aliased,
    AlterColumn,
    Clause,
    Create,
    Cte,
    Drop,
    DropSchema,
    Effect,
    Effects,
    Empty,
    Fetch,
    Item,
    Join,
    Joined,
    Name,
    Node,
    Relation,
    Rename,
    Select,
    Star,
    Table,
    Use,
    Value,
    With,
    Write,
)
from lineage_miner.parse.plans.expressions import SORTED_BY
from lineage_miner.parse.plans.fields import NAMED, Steps, steps_by_use
from lineage_miner.parse.plans.masking import INPUT, KEEP_VALUE, Group, grouped
from lineage_miner.parse.plans.shapes import with_queries
from lineage_miner.parse.sql import analysis as sql
from lineage_miner.parse.sql.queries.expressions import HIDES_VALUE

_AGGREGATES = frozenset(
    "any any_value approx_count_distinct approx_percentile approx_top_k array_agg avg bit_and bit_or bit_xor bool_and "
    "bool_or collect_list collect_set corr count count_if count_min_sketch covar_pop covar_samp every first "
    "first_value histogram_numeric hll_sketch_agg hll_union_agg kurtosis last last_value listagg max max_by mean "
    "median min min_by mode percentile percentile_approx percentile_cont percentile_disc pivotfirst regr_avgx "
    "regr_avgy regr_count regr_intercept regr_r2 regr_slope skewness some std stddev stddev_pop stddev_samp "
    "string_agg sum try_avg try_sum var_pop var_samp variance".split()
)
_ROLES: dict[str, How] = {
    **dict.fromkeys(("windowspecdefinition", "rank", "dense_rank", "percent_rank"), "window"),
    "exists": "condition",
    SORTED_BY: "sort",
}

_InputUse = tuple[How, bool]
"""With whether the value is masked."""

_NUMBER = re.compile(r"(#\d+)")
_LONGEST_TEXT = 300


def _uses_in(text: str) -> list[_InputUse]:
    r"""The part that each INPUT plays in an expression of a shape, in order.

    >>> _uses_in("CASE WHEN (\0 > ?) THEN md5(\0) ELSE max(\0) END")
    [('condition', False), ('transformation', True), ('aggregation', False)]
    """
    group = grouped(text)
    return list(_uses(group, "copy", False)) if group else [("transformation", False)] * text.count(INPUT)


def _uses(group: Group, outer: How, is_masked: bool) -> Iterator[_InputUse]:
    name = group.name.lower()
    is_plain = name in KEEP_VALUE or (not name and len(group.terms) == 1)
    usual = _ROLES.get(name) or ("aggregation" if name in _AGGREGATES else "copy" if is_plain else "transformation")
    if name == "exists" and any(isinstance(term, Group) and term.name == "lambdafunction" for term in group.terms):
        usual = "transformation"  # the function on arrays
    is_masked = is_masked or bool(HIDES_VALUE.fullmatch(name))
    for term, chooses in _choices(group):
        how = chain("condition" if chooses else usual, outer)
        if isinstance(term, Group):
            yield from _uses(term, how, is_masked)
        elif term[0] == INPUT:
            yield (how if term == INPUT else chain("transformation", how)), is_masked


def _choices(group: Group) -> Iterator[tuple[str | Group, bool]]:
    """Each term, with whether it only chooses among values."""
    cases: list[bool] = []
    is_first, previous = group.name in ("pivotfirst", "nvl2"), None
    for term in group.terms:
        if term == "CASE":
            cases.append(False)
        elif cases and term == "END":
            cases.pop()
        elif cases and term in ("WHEN", "THEN"):
            cases[-1] = term == "WHEN"
        is_first &= term != ","
        yield term, is_first or any(cases) or previous in ("if", "FILTER")
        previous = term


class _Column(NamedTuple):
    uses: frozenset[tuple[str, str, How, bool]] = frozenset()
    """Datasets' columns, each with how it is used and whether it is masked."""
    text: str = "?"

    def value(self, steps: Steps) -> Value:
        uses = tuple(
            Use((dataset, column), how, masked, step=step)
            for dataset, column, how, masked in sorted(self.uses)
            for step in steps.get((dataset, column), [None])
        )
        return Value(uses, "" if all(use.how == "copy" for use in uses) else self.text)


def analyse(shape: str, dialect: Dialect) -> Effects:
    """The effects of a shape."""
    return analysed(shape, dialect)[1]


def analysed(shape: str, dialect: Dialect) -> tuple[str, Effects]:
    """The text that may be kept of a shape, and its effects."""
    shape = with_queries(shape, lambda query, spoken: sql.analysed(query, spoken)[0])
    try:
        return shape, _Shape(shape).effects()
    except (LookupError, ValueError) as error:
        return shape, (Gap(Reason.INTERNAL_ERROR, f"{type(error).__name__} in the analyser of plans"),)


class _Shape:
    def __init__(self, text: str) -> None:
        self._names: dict[str, Name] = {}
        self._queries: dict[str, str] = {}
        self._columns: dict[str, _Column] = {"?": _Column()}
        self._read: dict[str, dict[str, None]] = {}
        self._lines: dict[str, list[str]] = {}
        for line in filter(None, text.split("\n")):
            word, _, rest = line.partition(" ")
            if word[0] == "@":
                self._add_dataset(word, *rest.split(" ", 1))
            elif word[0] == "#":
                self._add_column(word, *rest.split(" ", 1))
            else:
                self._lines.setdefault(word, []).append(rest)
        self._steps = steps_by_use(self._lines.get("fields", ()))

    def _add_dataset(self, number: str, kind: str, name: str) -> None:
        if kind == "query":
            self._queries[number] = unquote(name)
        else:
            parts = tuple(map(unquote, name.split(".") if kind == "table" else [name]))
            self._names[number] = Name(parts, "table" if kind == "table" else "location")

    def _add_column(self, number: str, dataset: str, text: str) -> None:
        if dataset != "=":
            self._read.setdefault(dataset, {})[name := unquote(text)] = None
            self._columns[number] = _Column(frozenset([(dataset, name, "copy", False)]), name)
            return
        pieces = _NUMBER.split(text)
        inputs = [self._columns[inner] for inner in pieces[1::2]]
        uses = frozenset(
            (dataset, column, chain(inner, how), was_masked or is_masked)
            for used, (how, is_masked) in zip(inputs, _uses_in(INPUT.join(pieces[::2])), strict=True)
            for dataset, column, inner, was_masked in used.uses
        )
        pieces[1::2] = (used.text for used in inputs)
        written = "".join(pieces)
        self._columns[number] = _Column(
            uses, written if len(written) <= _LONGEST_TEXT else f"{written[:_LONGEST_TEXT]}…"
        )

    def _all(self, word: str) -> list[list[str]]:
        return [rest.split(" ", 1) for rest in self._lines.get(word, ())]

    def effects(self) -> Effects:
        gaps = [Gap(Reason(reason), unquote(detail)) for reason, detail in self._all("gap")]
        aliases = [
            Alias(self._names[path], self._names[table], outlives=word == "external")
            for word in ("stored", "external")
            for table, path in self._all(word)
        ]
        select, named = self._select(gaps), list(self._named(gaps))
        if "view" in self._lines and named:  # as unused CTEs, they are a part of its definition and give no edge
            [view] = cast(list[Create], self._actions(select))
            ctes = tuple(Cte(f"named {place}", each.query) for place, each in enumerate(named))
            return (msgspec.structs.replace(view, query=With(ctes, select)), *aliases, *gaps)
        return (*self._actions(select), *named, *aliases, *gaps)

    def _named(self, gaps: list[Gap]) -> Iterator[Fetch]:
        """The reads of what the job names to no effect on its result, and of the views that it goes through."""
        named: dict[str, list[str]] = {number: [] for [number] in self._all("through")}
        steps = self._steps[NAMED]
        for number, column in dict.fromkeys([*((n, unquote(name)) for n, name in self._all("names")), *steps]):
            named.setdefault(number, []).append(column)
        for number, columns in named.items():
            values = (_Column(frozenset([(number, column, "copy", False)])).value(steps) for column in columns)
            items = tuple(Item(None, value) for value in values)
            yield Fetch(Select(items, self._relation(number, tuple(columns), gaps)))

    def _select(self, gaps: list[Gap]) -> Select:
        numbers = dict.fromkeys([*(number for [number] in self._all("from")), *self._read])
        relations = [self._relation(number, tuple(self._read.get(number, ())), gaps) for number in numbers]
        outputs = [
            (unquote("".join(name)), self._columns[number].value(self._steps[str(place)]))
            for place, (number, *name) in enumerate(self._all("set"))
        ]
        is_fetch = "fetch" in self._lines
        clauses = [
            Clause(how, self._columns[number].value(self._steps[how])) for how in HOWS for [number] in self._all(how)
        ]
        clauses += [Clause("unplaced", value) for name, value in outputs if not name and not is_fetch]
        items = tuple(Item(name or None, value) for name, value in outputs if name or is_fetch)
        return Select(
            items, Joined(relations[0], tuple(map(Join, relations[1:]))) if relations else None, tuple(clauses)
        )

    def _relation(self, number: str, columns: tuple[str, ...], gaps: list[Gap]) -> Relation:
        if number in self._names:
            return Table(self._names[number], number, columns=columns)
        effects = sql.analyse(self._queries[number], DIALECTS["ansi"])
        gaps += [effect for effect in effects if isinstance(effect, Gap)]
        queries = (_on_jdbc(effect.query) for effect in effects if isinstance(effect, Fetch))
        return Aliased(next(queries, Select(tuple(Item(name, Value()) for name in columns))), number)

    def _actions(self, select: Select) -> list[Effect]:
        verb = next(iter(self._lines))
        if verb == "fetch":
            return [Fetch(select)]
        target, *others = (self._names[number] for number in self._lines[verb][0].split())
        columns = tuple(unquote(name) for name in self._lines.get("column", ()))
        named = tuple(cast(Item, item).name or "" for item in select.items)
        is_cut = len(named) < len(self._all("set")) or ("gap" in self._lines and not named)
        declared = columns or ((*named, STAR) if is_cut else ())
        if "clone" in self._lines:
            select = Select((Star(),), select.source)
        if verb in ("append", "overwrite"):
            made = [Create(target, declared=declared or named, if_exists="skip")] if "creates" in self._lines else []
            evolves = "may_evolve" in self._lines.get("writer", ())  # it succeeded, so the table now has its columns
            return [*made, Write(target, select, "name", overwrite=verb == "overwrite", adds_columns=evolves)]
        if verb in ("create", "view"):
            return [
                Create(target, "view" if verb == "view" else "table", select, declared=declared, if_exists="replace")
            ]
        if verb == "declare":
            return [Create(target, declared=columns, if_exists="skip")] if target.space == "table" else []
        if verb == "alter":
            pairs = zip(columns[::2], columns[1::2], strict=True)
            return [AlterColumn(target, old or None, new or None) for old, new in pairs]
        if verb == "drop" and target.parts[-1] == STAR:
            return [DropSchema(*target.parts[-3:-1])]
        return [Rename(target, others[0]) if verb == "rename" else Drop(target) if verb == "drop" else Empty(target)]


def _on_jdbc(node: Any, ctes: frozenset[str] = frozenset()) -> Any:
    """A database's query, with its tables named as Spark's own reads of them are."""
    if type(node) is tuple:
        return tuple(_on_jdbc(member, ctes) for member in node)
    if isinstance(node, Name):
        is_table = node.space == "table" and not (len(node.parts) == 1 and node.parts[0] in ctes)
        return Name((JDBC, *node.parts)) if is_table else node
    if not isinstance(node, Node):
        return node
    ctes |= {cte.name for cte in getattr(node, "ctes", ())}
    return type(node)(*(_on_jdbc(field, ctes) for field in msgspec.structs.astuple(node)))
