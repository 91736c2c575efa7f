"""What comparing two sketches gives: small enough to gather on the driver."""

from __future__ import annotations

from functools import lru_cache

import msgspec

from lineage_miner.inference.sketch import HALF, SPELLINGS, Column, Sketch, among


class Link(msgspec.Struct, frozen=True):
    source: str
    target: str
    how: str = "copy"
    changes: frozenset[str] = frozenset()
    """Names of features: see `features.CHANGES`."""
    place: int = 0
    """Of the source, among the parent's columns."""


class Match(msgspec.Struct):
    """One way in which a parent accounts for a child."""

    parent: str
    parent_rows: int
    parent_width: int
    links: list[Link]
    tested: int
    """Rows of the child for which the parent's sketch can say yes or no. In a GROUP BY, subtotals."""
    found: int
    bits: float
    """How unlikely it is that unrelated columns with these values would agree so well."""
    is_grouped: bool = False
    derived: list[Link] = []
    """Columns that are functions of the parent's, on the rows that both have."""
    covered: float = 0
    """The share of the parent's rows that the child has."""
    repeated: float = 0
    """The share of found rows that the child has more often than the parent."""
    has_key: bool = False
    """Whether one linked column is unique in the parent. In a GROUP BY, whether the child has kept all its keys."""
    is_filter: bool = False
    """Whether the child has all the parent's rows for some values of one column, as a sample would not."""
    is_deduplicated: bool = False
    """Whether the child has one row for each value that one or more columns of the parent repeat."""
    unjoined: float = 0
    """The share of the child's rows that have a key of the parent, and nothing beside it."""
    conflicts: int = 0
    """Columns that have the same name and other values."""
    is_exact: bool = False
    """Whether checksums show every linked column to be the same in both."""
    tested_rows: bytes = b""
    found_rows: bytes = b""
    """Bits, one for each row of the child's sample."""
    is_partial: bool = False
    """Whether only a part of the parent was read."""
    was_edited: bool = False
    """Whether the parent's other children miss their rows in it too."""
    rows_added: int = 0
    """What the parent seems to have gained since its children were made."""

    @property
    def rows_then(self) -> int:
        return self.parent_rows - self.rows_added

    @property
    def share(self) -> float:
        return self.found / self.tested if self.tested else 1


class Findings(msgspec.Struct):
    """All that is known of one opaque table."""

    table: str
    rows: int
    operands: dict[str, list[str]]
    """Every column, with those of its own table that it can be computed from."""
    made_up: list[str]
    """The columns that need no source: constants and row numbers."""
    matches: list[Match]

    @staticmethod
    def of(table: str, sketch: Sketch, matches: list[Match]) -> Findings:
        made_up = [column.name for column in sketch.columns if column.distinct < 2 or column.counts_rows(sketch.rows)]
        return Findings(
            table, sketch.rows, {column.name: column.operands for column in sketch.columns}, made_up, matches
        )


def link(source: Column, target: Column, place: int, *more: str) -> Link:
    """Between columns that hold the same values once normalised."""
    changes = set(more)
    if source.name != target.name:
        changes.add("renamed")
        changes |= {"name_shortened"} if len(target.name) < len(source.name) or source.name.isupper() else set()
    if "untyped" not in (source.type, target.type) and source.distinct and target.distinct:
        changes |= _retyping(source, target)
    if _has_other_spellings(target, source) and not _has_other_spellings(source, target):
        changes.add("more_spellings")
    elif _has_other_spellings(target, source):
        changes.add("respelt")
        changes |= {"less_tidy"} if _untidiness(target) > _untidiness(source) else set()
    is_copy = changes <= {"renamed", "name_shortened"}
    return Link(source.name, target.name, "copy" if is_copy else "transformation", frozenset(changes), place)


def _has_other_spellings(target: Column, source: Column) -> bool:
    complete = source.spellings[: SPELLINGS - 1]  # the last word may have more spellings than were kept
    comparable = target.spellings[among(target.spellings >> HALF, complete >> HALF)]
    return not among(comparable, source.spellings).all() or bool(_untidiness(target) - _untidiness(source))


def _untidiness(column: Column) -> frozenset[str]:
    return column.traits & {"upper", "lower", "padded"}


def _retyping(source: Column, target: Column) -> set[str]:
    spellings = [{trait for trait in column.traits if trait.startswith("written")} for column in (source, target)]
    if source.type == target.type:
        return set() if spellings[0] == spellings[1] else {"retyped"}
    if (source.type, target.type) == ("integer", "floating") and target.nulls > source.nulls:
        return set()  # what pandas does to whole numbers when some are missing
    return {"retyped", "narrowed"} if source.type == "text" or target.type == "integer" else {"retyped"}


def likeness(a: Column, b: Column) -> float:
    """Of two columns' names, from 0 to 1."""
    return 1 if a.plain_name == b.plain_name else _share_of_words(a.words, b.words)


@lru_cache(2**16)
def _share_of_words(a: tuple[str, ...], b: tuple[str, ...]) -> float:
    first, second = set(a), set(b)
    common = len(first & second)
    return common and 0.5 * common / min(len(first), len(second)) + 0.3 * common / len(first | second)
