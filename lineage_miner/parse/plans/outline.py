"""What a plan's shape says that its job does, with names and expressions in place of the shape's numbers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import unquote

_NUMBER = re.compile(r"#\d+")
_PLAIN_NAME = re.compile(r"[^\W\d]\w*(?:\.[^\W\d]\w*)*")
_LONGEST_TERM = 1000
_CLAUSES = ("join", "filter", "group", "sort")


class Term(NamedTuple):
    """An expression, with the datasets' columns that it is made of."""

    text: str = "?"
    inputs: frozenset[tuple[str, str]] = frozenset()


class Join(NamedTuple):
    kind: str
    side: tuple[str, ...]
    """The datasets on its right. A right join is kept as the left join that it mirrors."""
    conditions: tuple[Term, ...]


@dataclass(frozen=True)
class Outline:
    verb: str
    targets: tuple[str, ...]
    """What it writes, and the new name that a rename gives it."""
    sources: tuple[str, ...]
    columns: tuple[tuple[str, Term], ...]
    joins: tuple[Join, ...]
    clauses: dict[str, tuple[Term, ...]]
    """By how they use their columns. Under `join` are those that belong to none of the `joins`."""
    lines: dict[str, list[str]]
    """The rest of each line of the shape, by its first word."""
    named: frozenset[tuple[str, str]]
    """The datasets' columns that the job names to no effect."""
    terms: dict[str, Term]
    """By their numbers in the shape."""

    def listed(self, word: str) -> list[str]:
        return [unquote(rest) for rest in self.lines.get(word, ())]

    def words(self, word: str) -> set[str]:
        return {each for rest in self.lines.get(word, ()) for each in rest.split()}

    @property
    def conditions(self) -> list[Term]:
        """All that joins or filters its rows."""
        return [*self.clauses["join"], *self.clauses["filter"], *(c for join in self.joins for c in join.conditions)]

    @property
    def gaps(self) -> set[str]:
        return {rest.partition(" ")[0] for rest in self.lines.get("gap", ())}


def is_plan(text: str | None) -> bool:
    return bool(text) and str(text).startswith(("@1 ", "fetch\n"))


def quoted(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else f"`{name.replace('`', '``')}`"


def outline_of(shape: str, *, to_compare: bool = False) -> Outline:
    """The outline of a shape.

    One that is made `to_compare` tells long expressions apart, and has each filter on a join's key once: the optimiser
    may copy it to the other side.
    """
    lines: dict[str, list[str]] = defaultdict(list)
    datasets, definitions = {}, {}
    for word, _, rest in (line.partition(" ") for line in shape.split("\n") if line):
        if word[0] == "@":
            datasets[word] = _dataset(*rest.split(" ", 1))
        elif word[0] == "#":
            definitions[word] = rest
        else:
            lines[word].append(rest)
    verb = next(iter(lines))
    sources = [datasets[number] for number in lines["from"]]
    terms = plain = _Terms(definitions, datasets, sources, {}, to_compare=to_compare)
    joined = [rest.split() for rest in lines["joined"]]
    if to_compare and (keys := [word.split("=") for words in joined for word in words if "=" in word]):
        terms = _Terms(definitions, datasets, sources, _alike(keys, plain), to_compare=True)
    in_joins = {number for words in joined for number in _NUMBER.findall(" ".join(words))}
    numbers = {how: [n for n in lines[how] if how != "join" or n not in in_joins] for how in _CLAUSES}
    named = (rest.split(" ", 1) for rest in lines["names"])
    return Outline(
        verb,
        tuple(datasets[number] for number in lines[verb][0].split()),
        tuple(sources),
        tuple((unquote(name), plain[number]) for number, _, name in (rest.partition(" ") for rest in lines["set"])),
        tuple(_join(words, datasets, plain) for words in joined),
        {how: _in_order((terms if how == "filter" else plain)[n] for n in numbers[how]) for how in _CLAUSES},
        dict(lines),
        frozenset((datasets[number], unquote(column)) for number, column in named),
        plain,
    )


def _dataset(kind: str, name: str) -> str:
    if kind == "table":
        return ".".join(quoted(unquote(part)) for part in name.split("."))
    return f"({unquote(name)})" if kind == "query" else quoted(unquote(name))


def _in_order(terms: Iterable[Term]) -> tuple[Term, ...]:
    return tuple({term.text: term for term in sorted(terms, key=lambda term: term.text)}.values())


def _join(words: list[str], datasets: dict[str, str], terms: _Terms) -> Join:
    def condition(word: str) -> Term:
        sides = sorted((terms[number] for number in word.split("=")), key=lambda term: term.text)
        return Term(" = ".join(side.text for side in sides), frozenset().union(*(side.inputs for side in sides)))

    side = tuple(datasets[word] for word in words if word[0] == "@")
    return Join(words[0], side, _in_order(condition(word) for word in words[1:] if word[0] != "@"))


def _alike(keys: list[list[str]], terms: _Terms) -> dict[str, Term]:
    """For each key of a join, the first by name of all those that it is held equal to."""
    groups: dict[str, set[str]] = {}
    for pair in (pair for pair in keys if "?" not in pair):
        group = {member for key in pair for member in groups.get(key, [key])}
        groups |= dict.fromkeys(group, group)
    return {key: min((terms[each] for each in group), key=lambda term: term.text) for key, group in groups.items()}


class _Terms(dict[str, Term]):
    """The expression that each number stands for. A column has its dataset's name where there are several."""

    def __init__(
        self,
        definitions: dict[str, str],
        datasets: dict[str, str],
        sources: list[str],
        given: dict[str, Term],
        *,
        to_compare: bool,
    ) -> None:
        super().__init__({"?": Term()} | given)
        names = _short_names(sources)
        for number, definition in definitions.items():
            first, _, rest = definition.partition(" ")
            if first == "=":
                self.setdefault(number, self._expression(rest, to_compare=to_compare))
                continue
            dataset, column = datasets[first], unquote(rest)
            text = quoted(column) if sources == [dataset] else f"{names.get(dataset, dataset)}.{quoted(column)}"
            self.setdefault(number, Term(text, frozenset([(dataset, column)])))

    def _expression(self, template: str, *, to_compare: bool) -> Term:
        text = _NUMBER.sub(lambda number: self[number[0]].text, template)
        if len(text) > _LONGEST_TERM:  # each use of a step repeats it, so the whole may be vast
            rest = blake2b(text.encode(errors="replace"), digest_size=8).hexdigest() if to_compare else ""
            text = f"{text[:_LONGEST_TERM]}…{rest}"
        return Term(text, frozenset().union(*(self[number].inputs for number in _NUMBER.findall(template))))


def _short_names(datasets: list[str]) -> dict[str, str]:
    """For each dataset, the fewest last parts of its name that no other ends with. A query has none."""
    parts = {name: name.strip("`").split("/") if "/" in name else name.split(".") for name in datasets}

    def short(name: str, own: list[str]) -> str:
        others = [each for each in parts.values() if each is not own]
        end = next((own[-n:] for n in (1, 2) if all(each[-n:] != own[-n:] for each in others)), None)
        return name if end is None else quoted("/".join(end)) if "/" in name else ".".join(end)

    return {name: "query" if name.startswith("(") else short(name, own) for name, own in parts.items()}
