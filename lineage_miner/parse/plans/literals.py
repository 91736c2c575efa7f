"""The literals behind each column and clause of a plan's shape, on their way to being digested."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import unquote

from lineage_miner.core.model import HOWS
from lineage_miner.parse.plans.expressions import Value, behind
from lineage_miner.parse.plans.masking import INPUT
from lineage_miner.parse.plans.outline import outline_of
from lineage_miner.parse.sql.text.places import DATE_OR_ID_PATTERN, Site

_USES = tuple(f"{word} " for word in ("set", *HOWS))
_QUALIFIER_OR_TYPE = re.compile(r"\w+\.| as \w+(?=\))")
_SIZED_TYPE = re.compile(r"(?<= as )(?:decimal|varchar|char)\(\d{1,8}(?:,\d{1,2})?\)(?=\))")
_OF_ONE_RUN = re.compile(
    r"#\d+L?|lambda \w+|@[\da-f]{5,8}\b|_[\da-f]{12}\b|\$\$Lambda[\w$/]*|(?<=\d)\.0+\b|(?<=\.\d)0+\b|partial_|merge_"
)
"""Ids and addresses; and the zeros that a number is given for the type of what it is compared with."""
_ANY_TYPE = re.compile(r"(?<= as )[a-z]+(?:\([\d,]+\))?(?=\))")
_LIST = re.compile(rf"(?:(?<= IN \()|(?<= INSET ))[^(){INPUT}]+")
_GROUP_NUMBER = re.compile(rf"(?<=FILTER \(WHERE \({INPUT} = )\d+")
"""The optimiser numbers a query's distinct aggregates, in any order."""


class Literals(NamedTuple):
    """Plain hashes, from which a literal could be guessed: they are never stored. Each is empty if there is none."""

    values: str = ""
    dates: str = ""
    types: str = ""
    """Those of its casts that have parameters, as they are."""


def behind_lines(used: list[tuple[str, Value]]) -> str:
    """As JSON, the literals behind each of some lines of a shape. Clauses that differ only in those share a line."""
    known: dict[Value, Literals] = {}
    for value in behind(value for _, value in used):
        known[value] = _united([_own(value), *map(known.__getitem__, value.inputs)])
    lines = defaultdict(set)
    for line, value in used:
        lines[line].add(known[value])
    return json.dumps({line: found for line, alike in lines.items() if any(found := _united(sorted(alike)))})


def _own(value: Value) -> Literals:
    types = "; ".join(_SIZED_TYPE.findall(value.written))
    if not value.written or ("?" not in value.text and INPUT in value.written):
        return Literals(types=types)
    text = _OF_ONE_RUN.sub("", _ANY_TYPE.sub("", value.written))
    text = _LIST.sub(lambda items: ",".join(sorted(map(str.strip, items[0].split(",")))), text)
    text = _GROUP_NUMBER.sub("", text) if any(each.is_constant for each in value.inputs) else text
    return Literals(_hashed(DATE_OR_ID_PATTERN.sub("?", text)), _hashed(*DATE_OR_ID_PATTERN.findall(text)), types)


def _united(parts: list[Literals]) -> Literals:
    if len(found := [part for part in parts if any(part)]) < 2:
        return found[0] if found else Literals()
    values, dates, types = ([each for each in side if each] for side in zip(*found, strict=True))
    return Literals(_hashed(*values), _hashed(*dates), "; ".join(dict.fromkeys("; ".join(types).split("; "))))


def _hashed(*texts: str) -> str:
    return blake2b("\0".join(texts).encode(errors="replace"), digest_size=12).hexdigest() if texts else ""


def is_write(shape: str) -> bool:
    return bool(shape) and "\nfetch\n" not in f"\n{shape}\n"


def in_order(shape: str, by_line: Mapping[str, list[str]]) -> Iterator[Literals]:
    return (Literals(*by_line.get(line, ())) for line in shape.split("\n") if line.startswith(_USES))


def sites_in(shape: str) -> list[Site]:
    r"""Three sites for each column and clause: of its values, of its dates and of its types.

    >>> sites_in("@1 table t\n@2 table s\nappend @1\nfrom @2\n#1 @2 amount\n#2 = (#1 * ?)\nset #2 gross")[0]
    Site(expression='(amount * ?) AS gross', plain=' set (amount * ?) gross', is_masked=True, column='gross')
    """
    plan, sites = outline_of(shape), []
    form = min(plan.words("plan") - {"cut"}, default="")  # each kind of plan prints literals in its own way
    for line in filter(lambda line: line.startswith(_USES), shape.split("\n")):
        how, number, name = [*line.split(" ", 2), ""][:3]
        text, column = plan.terms[number].text, unquote(name) or None
        plain = f"{form} {how} {_QUALIFIER_OR_TYPE.sub('', text)} {name}"
        sites += [Site(f"{text} AS {column}" if column else text, plain, True, column)] * len(Literals._fields)
    return sites
