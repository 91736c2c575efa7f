"""Which fields of its inputs an expression of a plan takes, and into which of its own fields they go.

The text of a shape cannot say so, since the names in `struct(...)` and after a subscript are masked like literals.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from urllib.parse import unquote

from lineage_miner.core.fields import (
    INTACT,
    MIXED,
    PRESENCE,
    PRESENT,
    FieldMap,
    only_needed,
    path_of,
    then,
    without_presence,
)
from lineage_miner.parse.plans.expressions import Clause, Dataset, Mention, Rows, Seen, Value, behind
from lineage_miner.parse.plans.masking import INPUT, KEEP_VALUE, KEPT, Group, grouped

_PASS_THEIR_FIRST = frozenset(
    "collect_list first last first_value last_value any_value nth_value lag lead max_by min_by explode posexplode "
    "explode_outer posexplode_outer generatorouter element_at try_element_at get slice reverse flatten shuffle "
    "map_values update_fields".split()
)
_PASS_ANY = KEEP_VALUE | {"", "coalesce", "array"}
_ASK_FOR_PRESENCE = ("isnull", "isnotnull", "size", "cardinality", "array_size")
_UNNESTS = re.compile(r"(?:generatorouter\()?(?:pos)?explode")
_PHASE = re.compile(r"^(?:partial|merge|finalmerge)_")
_PATH = re.compile(r"(?:\.[A-Za-z_]\w*)*")
_NAME = re.compile(r"[A-Za-z_]\w{0,127}")
_BEFORE_A_VALUE, _AFTER_A_VALUE = ("THEN", "ELSE", "else"), ("WHEN", "ELSE", "END", "else")
_MOST_MAPS = 500

NAMED = "names"

_Column = tuple[Dataset, str]
Term = str | Group
Maps = dict[_Column, frozenset[FieldMap | None]]
"""For each of some columns, where its fields go. None is for a plain copy."""
Steps = Mapping[tuple[str, str], Sequence[FieldMap | None]]
"""By a dataset's number and a column's name."""


def field_lines(
    rows: Rows, outputs: list[Value], clauses: list[Clause], spelt: Callable[[Dataset, str], str]
) -> list[str]:
    """A shape's lines such as `fields 0 zip>to.code! @1 shipping`, for the uses that keep a column's fields apart.

    The use is an output's place, a kind of clause, or NAMED for what the job needs to no effect on its result. Then
    comes a map, where `!` is for intact, and its column.
    """
    stored = _FieldMaps(lambda value: [(value.dataset, value.text)] if value.dataset else [])
    uses: dict[tuple[str, _Column], set[FieldMap | None]] = defaultdict(set)
    used: dict[_Column, set[str]] = defaultdict(set)
    for use, value in (*enumerate(outputs), *clauses):
        for column, maps in stored.of(value, is_join=use == "join").items():
            uses[str(use), column] |= maps
            used[column].update(map(_source, maps))
    for column, paths in _needs(rows, stored).items():
        if (fields := only_needed(paths)) != (only_needed(used[column]) if column in used else None):
            uses[NAMED, column].update(map(FieldMap, fields or [""]))
    return sorted(
        f"fields {use} {each.source}>{each.target}{'!' * each.is_intact} {spelt(*column)}"
        for (use, column), maps in uses.items()
        if use == NAMED or maps - {None, MIXED}
        for each in {each or INTACT for each in maps}
    )


def steps_by_use(lines: Iterable[str]) -> Mapping[str, Steps]:
    """What `field_lines` gave, without their first word. A use that has no lines has no steps."""
    found: dict[str, dict[tuple[str, str], list[FieldMap | None]]] = defaultdict(dict)
    for use, written, dataset, name in (line.split(" ", 3) for line in lines):
        source, target = written.removesuffix("!").split(">")
        found[use].setdefault((dataset, unquote(name)), []).append(FieldMap(source, target, written.endswith("!")))
    return found


def _source(each: FieldMap | None) -> str:
    return each.source if each else ""


def _needs(rows: Rows, stored: _FieldMaps) -> dict[_Column, set[str]]:
    """The paths that a job needs in each column of its datasets and its views."""
    named = [value for fact in rows.facts if isinstance(fact, Mention) and fact.is_sure for value in fact.values]
    used = [(column.value, False) for column in rows.columns]
    used += ((fact.value, fact.how == "join") for fact in rows.facts if isinstance(fact, Clause))
    unions = (value for value in behind([*rows.roots(), *named]) if value.text.startswith("union("))
    used += ((branch, False) for union in unions for branch in union.inputs)  # their types must match
    found: dict[_Column, set[str]] = defaultdict(set)
    for maps in (stored, *(_of_a_view(fact) for fact in rows.facts if isinstance(fact, Seen))):
        for column, own in (each for value, is_join in used for each in maps.of(value, is_join=is_join).items()):
            found[column].update(map(_source, own))
        for column, own in (each for value in named for each in maps.of(value).items()):
            found[column].update(path_of(without_presence(_source(each)), PRESENCE) for each in own)
    return found


def _of_a_view(seen: Seen) -> _FieldMaps:
    columns: dict[Value, list[_Column]] = defaultdict(list)
    for column in (column for column in seen.columns if column.name):
        columns[column.value].append((seen.view, column.name))
    return _FieldMaps(lambda value: columns.get(value, []))


class _FieldMaps:
    """The maps from some columns to any value of one plan."""

    def __init__(self, columns_at: Callable[[Value], list[_Column]]) -> None:
        self._columns_at = columns_at
        self._known: dict[Value, Maps] = {}

    def of(self, root: Value, *, is_join: bool = False) -> Maps:
        """The maps into a value. An array that is unnested joins only by its length."""
        for value in () if root in self._known else behind([root], self._known):
            self._known[value] = dict.fromkeys(self._columns_at(value), frozenset([None])) or self._of_inputs(value)
        maps = self._known[root]
        return _followed([(maps, PRESENT)]) if is_join and _UNNESTS.match(root.text) else maps

    def _of_inputs(self, value: Value) -> Maps:
        text = value.written if value.written.count(INPUT) == len(value.inputs) else value.text
        steps = steps_in(text) if value.inputs else []
        steps = steps if len(steps) == len(value.inputs) else [MIXED] * len(value.inputs)
        return _followed(zip(map(self._known.__getitem__, value.inputs), steps, strict=True))


def _followed(inputs: Iterable[tuple[Maps, FieldMap | None]]) -> Maps:
    found: Maps = {}
    for maps, step in inputs:
        for column, own in maps.items():
            # A step that takes a field which the input did not fill may know it by another name.
            new = (then(each or INTACT, step) or FieldMap(_source(each)) for each in own) if step else own
            united = found.get(column, frozenset()).union(new)
            found[column] = united if len(united) <= _MOST_MAPS else frozenset([MIXED])
    return found


@lru_cache(maxsize=16_384)
def steps_in(text: str) -> list[FieldMap | None]:
    r"""What an expression does with the fields of each INPUT, in order. None is for a plain copy.

    >>> [tuple(step) for step in steps_in("struct(code, \0[0].sku, known, isnotnull(\0.to), all, to_json(\0))")]
    [('sku', 'code', True), ('to.#', 'known', False), ('', 'all', False)]
    """
    group = grouped(text)
    return list(_steps(group, None)) if group else [MIXED] * text.count(INPUT)


def _steps(group: Group, above: FieldMap | None) -> Iterator[FieldMap | None]:
    arguments: list[list[Term]] = [[]]
    for term in group.terms:
        if term == ",":
            arguments.append([])
        else:
            arguments[-1].append(term)
    for place, terms in enumerate(arguments):
        into = _after(_of_the_call(group, arguments, place), above)
        for start, term in enumerate(terms):
            if isinstance(term, Group) and _is_subscript(terms, start):
                yield from _steps(term, _after(MIXED, into))
            elif isinstance(term, Group):
                yield from _steps(term, _after(_of_the_operand(terms, start, ""), into))
            elif term[0] == INPUT:
                yield _after(_of_the_operand(terms, start, term[1:]), into)


def _after(first: FieldMap | None, second: FieldMap | None) -> FieldMap | None:
    return (then(first, second) or FieldMap(first.source)) if first and second else first or second


def _of_the_call(call: Group, arguments: list[list[Term]], place: int) -> FieldMap | None:
    """What a function, or a pair of brackets, does with one of its arguments."""
    name = _PHASE.sub("", call.name.lower())
    if name in ("struct", "named_struct") and place % 2 and not len(arguments) % 2:
        [key, *more] = arguments[place - 1] or [""]
        return FieldMap("", key.lower(), True) if not more and isinstance(key, str) and _NAME.fullmatch(key) else MIXED
    if call.opener == "[" or (not name and arguments[1:]):
        return MIXED
    if not name or name in KEEP_VALUE:
        return None
    if name in _PASS_ANY or (name in _PASS_THEIR_FIRST and not place):
        return INTACT
    return PRESENT if name in _ASK_FOR_PRESENCE and not place else MIXED


def _is_subscript(terms: list[Term], place: int) -> bool:
    term = terms[place]
    return bool(place) and isinstance(term, Group) and term.opener == "[" and bool(_PATH.fullmatch(term.name))


def _of_the_operand(terms: list[Term], start: int, written: str) -> FieldMap | None:
    """What becomes of an operand through the fields and subscripts after it, and through the operators beside it."""
    end = start + 1
    while end < len(terms) and (_is_subscript(terms, end) or _is_path(terms[end])):
        written += term if isinstance(term := terms[end], str) else term.name
        end += 1
    parts, after = written.lower().split(".")[1:], terms[end] if end < len(terms) else None
    is_window = isinstance(after, Group) and after.name == "windowspecdefinition"
    if not (after is None or is_window or (isinstance(after, str) and after in KEPT)):
        return FieldMap(path_of(*parts[:-1]))  # the last name may go on past a blank
    is_branch = start > 1 and isinstance(terms[start - 1], Group) and terms[start - 2] == "if"
    is_value = not start or is_branch or terms[start - 1] in _BEFORE_A_VALUE
    if not (is_value and (after is None or is_window or after in _AFTER_A_VALUE)):
        return FieldMap(path_of(*parts))
    return FieldMap(path_of(*parts), "", True) if start or end > 1 or parts or after else None


def _is_path(term: Term) -> bool:
    return isinstance(term, str) and bool(_PATH.fullmatch(term))
