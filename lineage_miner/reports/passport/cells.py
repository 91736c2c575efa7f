"""What a passport is made of, whatever form it takes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from lineage_miner.graph.times import minute
from lineage_miner.phrases import listed
from lineage_miner.reports.text import clean

Kind = Literal["words", "name", "code", "asset", "consumer", "column", "label", "good", "warn", "bad", "unknown"]
_MOST_LISTED, _LONGEST = 12, 1000


class Cell(NamedTuple):
    text: str
    kind: Kind = "words"


class Section(NamedTuple):
    """With no headings, each row is a label and its value."""

    title: str
    headings: Sequence[str]
    rows: list[list[Cell]]
    note: str = ""


class Sheet(NamedTuple):
    summary: str
    badges: list[Cell]
    sections: list[Section]


NOT_KNOWN, NOTHING = Cell("not known", "unknown"), Cell("")


def cell(text: str | None, kind: Kind = "words", otherwise: Cell = NOTHING) -> Cell:
    return Cell(clean(text, None if kind in ("asset", "consumer", "column") else _LONGEST), kind) if text else otherwise


def facts(title: str, rows: Iterable[tuple[str, Cell]], note: str = "") -> Section:
    return Section(title, (), [[Cell(label), value] for label, value in rows if value.text], note)


def when(at: datetime | None, otherwise: Cell = NOT_KNOWN) -> Cell:
    return Cell(minute(at)) if at else otherwise


def several(names: Sequence[str], kind: Kind = "name", otherwise: Cell = NOTHING) -> Cell:
    return cell(listed(names, _MOST_LISTED), kind, otherwise)
