"""The leaves of a plan: which dataset each one reads, or why that cannot be told."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from lineage_miner.effects.dotted import parts_of
from lineage_miner.effects.queries import Name
from lineage_miner.model import Gap, NotUnderstoodError, Reason
from lineage_miner.plans.lists import NO_ID, Named, attributes, is_balanced
from lineage_miner.plans.names import DOTTED_NAME, JDBC, QUOTED_NAME, UNNAMED_SERVER, Names, jdbc_dataset
from lineage_miner.plans.trees import Node
from lineage_miner.plans.values import Dataset

CUT_PATHS = Gap(Reason.CUT_PLAN, "spark.sql.maxMetadataStringLength cut a list of paths")
UNNAMED = Gap(Reason.CUT_PLAN, "a source that only spark.sql.ui.explainMode=extended may name")
_LOCATION = re.compile(r"(\w+) ?(?:\((\d+) paths\))?\[([^\n]*)")
_INLINE_LOCATION = re.compile(r"Location: (\w+(?:\(\d+ paths\))?\[.*?), (?:Partition|Pushed|ReadSchema)")
_ENTRIES = re.compile(r", \.\.\. (\d+) entries$")
_LIST = re.compile(r"\[(?=[^\[\]]*#\d|\])")
_LIST_END = re.compile(r"(?:#\d+L?|fields?|\[)\]")
_JDBC = re.compile(r"JDBCRelation\((.*)\)(?: \[numPartitions=\d+\])", re.DOTALL)
_JDBC_CATALOG = re.compile(rf"JDBC v1 Relation from v2 scan ({DOTTED_NAME})")
_HIVE = re.compile(rf"HiveTableRelation \[({QUOTED_NAME})|^\[?({QUOTED_NAME})")
_TABLE = re.compile(rf"(?:[\w-]+ )?((?=[^ ]*\.){DOTTED_NAME})(?: .*)?", re.DOTALL)
_PATH = re.compile(r"(?:\w+ )?(\w+:/.*)")
_FILE = re.compile(r".*/[^/]+\.\w{2,7}")


class Source(NamedTuple):
    """What one leaf reads. More than one dataset, where a job names several paths."""

    datasets: tuple[Dataset, ...] = ()
    gap: Gap | None = None
    location: Name | None = None
    """Where a named table is stored."""
    lister: str = ""
    """The class that lists its files."""


class Scan(NamedTuple):
    columns: list[Named]
    source: Source


def columns_in(text: str) -> tuple[str, list[Named], str]:
    """The first list of columns in a line, with what stands before and after it."""
    start = _LIST.search(text)
    end = start and _LIST_END.search(text, start.start())
    if not start or not end:
        return text, [], ""
    return text[: start.start()], attributes(text[start.end() : end.end() - 1]), text[end.end() :]


def scan_of(node: Node, names: Names, location: str = "") -> Scan:
    """For a leaf of any form: formatted or on one line, logical or physical."""
    if "Output" in node.fields:
        title, after = node.title, node.arguments
        columns = attributes(node.fields["Output"].partition("]\n")[0].strip("[]"), node.counts.get("Output"))
    elif node.name == "HiveTableRelation":
        title, columns, after = node.arguments, _hive_columns(node.arguments), ""
    else:
        title, columns, after = columns_in(node.arguments)
    inline = _INLINE_LOCATION.search(after)
    location = location or node.fields.get("Location") or (inline[1] if inline else "")
    if node.name in ("LogicalRelation", "RelationV2", "DataSourceV2Relation", "DataSourceV2ScanRelation"):
        title = _logical_title(title, after)
    return Scan(columns, _source(title.strip(), after, location, names))


def _hive_columns(text: str) -> list[Named]:
    lists = re.split(r"Data Cols: |Partition Cols: ", text)[1:] or re.findall(r"\[[^\[\]]*\]", text)
    return [column for listed in lists for column in columns_in(listed)[1]]


def _logical_title(before: str, after: str) -> str:
    if "JDBCRelation(" in before:
        return before
    named = re.match(rf", ({QUOTED_NAME})| (\w+ \w+:/.*|{DOTTED_NAME})", after)
    return f"{named[1] or named[2]}" if named else ""


def _source(title: str, after: str, location: str, names: Names) -> Source:
    if jdbc := _JDBC.search(title) or _JDBC.search(after):
        try:
            return Source((jdbc_dataset(jdbc[1]),), UNNAMED_SERVER)
        except NotUnderstoodError as error:
            return Source(gap=error.gap)
    if jdbc := _JDBC_CATALOG.match(title):
        return Source((Name((JDBC, *map(str.lower, parts_of(jdbc[1])[1:]))),), UNNAMED_SERVER)
    stored = _stored_at(location, names)
    if path := _PATH.fullmatch(title):
        return stored if stored.datasets else Source((names.location(path[1].split(",")[0]),))
    table = _HIVE.search(title) or _HIVE.search(after) or _TABLE.fullmatch(title)
    written = table and (table[1] or table[2])
    if not written or written.startswith(("org.", "com.", "io.", "net.")):  # a class
        return stored
    name = names.table(parts_of(written))
    [place] = stored.datasets if len(stored.datasets) == 1 and name.space == "table" else [None]
    gap = UNNAMED_SERVER if name.parts[0] == JDBC else None
    return Source((name,), gap, place if isinstance(place, Name) else None, stored.lister)


def _stored_at(location: str, names: Names) -> Source:
    found = _LOCATION.match(location)
    if not found:
        return Source()
    listed, is_closed = found[3].removesuffix("]"), found[3].endswith("]")
    entries = _ENTRIES.search(listed)
    paths = [path for path in listed[: entries.start() if entries else None].split(", ") if path and path != "..."]
    is_cut = bool(entries) or not is_closed or listed.endswith("...") or len(paths) < int(found[2] or 0)
    whole = [path for path in paths if not path.endswith("...") and is_balanced(path)]
    datasets = _datasets(whole, names, is_many=len(paths) > 1 or is_cut)
    return Source(datasets, CUT_PATHS if is_cut else None, lister=found[1])


def _datasets(paths: Iterable[str], names: Names, *, is_many: bool) -> tuple[Name, ...]:
    """Several files of one folder are what a pattern matched that night, so the folder stands for them."""
    places = {names.location(path) for path in paths}
    folders = [place.parts[0].rpartition("/")[0] for place in places]
    is_matched = is_many and len(places) > 2 and all(_FILE.fullmatch(place.parts[0]) for place in places)
    if is_matched and len(set(folders)) == 1:
        return (names.location(folders[0]),)
    return tuple(sorted(places, key=lambda place: place.parts))


class Scans:
    """The scans that an application has run. They name what a logical plan leaves anonymous, by the ids they share."""

    _MOST = 200_000

    def __init__(self) -> None:
        self._by_id: dict[int, Scan] = {}
        self.current: list[Scan] = []
        """Those of the executions in hand."""

    def take(self, scans: list[Scan]) -> None:
        if len(self._by_id) > self._MOST:
            self._by_id.clear()
        self.current = scans
        self._by_id.update({column.id: scan for scan in scans if scan.source.datasets for column in scan.columns})
        self._by_id.pop(NO_ID, None)

    def completed(self, scan: Scan) -> Scan:
        """With what the executed scans add: the paths, and the columns that a cut list leaves out."""
        shown = [column for column in scan.columns if column.id != NO_ID]
        # A relation's columns get their ids in one go.
        unseen = range(shown[-1].id + 1, shown[-1].id + 1 + len(scan.columns) - len(shown)) if shown else range(0)
        twins = (self._by_id.get(id_) for id_ in (*(column.id for column in shown), *unseen))
        twin = next(filter(None, twins), None) or self._by_names(scan)
        source = scan.source
        if twin and (not source.datasets or source.gap is CUT_PATHS or source.datasets == twin.source.datasets):
            source = twin.source if twin.source.datasets else source
        return Scan([*shown, *(self._column(id_, source) for id_ in unseen)], source)

    def _column(self, id_: int, source: Source) -> Named:
        scan = self._by_id.get(id_)
        columns = scan.columns if scan and scan.source.datasets == source.datasets else []
        return next((column for column in columns if column.id == id_), Named("", NO_ID))

    def _by_names(self, scan: Scan) -> Scan | None:
        """Through a cache the ids differ, and a scan for `count(*)` has none."""
        if scan.source.datasets and scan.source.gap is not CUT_PATHS:
            return None
        own = {column.name for column in scan.columns}
        paths = [s for s in self.current if s.source.lister and s.source.datasets and not s.source.location]
        fitting = [s for s in paths if {column.name for column in s.columns} <= own and self._may_be(scan, s)]
        return fitting[0] if len({other.source.datasets for other in fitting}) == 1 else None

    def _may_be(self, scan: Scan, other: Scan) -> bool:
        if scan.source.datasets:
            return scan.source.datasets[0] in other.source.datasets
        return not other.columns or len(self.current) == 1
