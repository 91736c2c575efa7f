"""The leaves of a plan: the dataset that each reads and the rows that it gives, or why that cannot be told."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from lineage_miner.assets.names import JDBC, parts_of
from lineage_miner.core.model import Gap, NotUnderstoodError, Reason
from lineage_miner.parse.ir import Alias, Name
from lineage_miner.parse.plans.commands import CHANGE_FEED, CHANGED_FILES, delta_table
from lineage_miner.parse.plans.delta_logs import LOG_FOLDER
from lineage_miner.parse.plans.expressions import (
    CONSTANT,
    CUT,
    Attribute,
    Clause,
    Dataset,
    Fact,
    Rows,
    Value,
    any_of,
    called,
)
from lineage_miner.parse.plans.names import DOTTED_NAME, QUOTED_NAME, UNNAMED_SERVER, Names, jdbc_dataset
from lineage_miner.parse.plans.trees import NO_ID, Named, Node, attributes, is_balanced

_CUT_PATHS = Gap(Reason.CUT_PLAN, "spark.sql.maxMetadataStringLength cut a list of paths")
_UNNAMED = Gap(Reason.CUT_PLAN, "a source that only spark.sql.ui.explainMode=extended may name")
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

_FROM_DRIVER = Gap(Reason.DRIVER_DATA, "rows that came from the driver")
_FROM_RDD = Gap(Reason.OPAQUE_CODE, "rows from an RDD, or from the driver")
_OPTIMISED_AWAY = Gap(Reason.CUT_PLAN, "the optimiser removed a source, which spark.sql.ui.explainMode=extended shows")
_FROM_STATISTICS = Gap(Reason.DRIVER_DATA, "which result Delta took from which column's statistics")
_IN_DATABASE = Gap(Reason.UNSUPPORTED, "an aggregate or a join that was pushed down to its source")

LEAF = re.compile(r"\w*Scan|\w*Relation(?:V2)?|LogicalRDD|ExternalRDD|Range|ExistingRDD|CommandResult")
MATERIALISED = "mergeMaterializedSource"
"""Delta's name for the RDD in which it keeps the source of a MERGE."""
METADATA_COLUMN = re.compile(
    r"_(?:metadata|file|pos|spec_id|partition|deleted|tmp_metadata_\w+|databricks_internal\w+)|__(?:delta|row)_\w+"
)
_PUSHED_FILTER = re.compile(r"\b(?:Is(?:Not)?Null|Equal\w+|Greater\w+|Less\w+|In|String\w+)\(([\w ]+)[,)]")
_COLUMN = re.compile(r"([\[(]|, | [=<>+*/%-]+ | (?:AS|AND|OR|WHEN|THEN|ELSE) |NOT |: )(\w+)#(\d{1,18})")
_OF_A_CHANGE = frozenset(("_change_type", "_commit_version", "_commit_timestamp"))
_SUMMARY = re.compile(r"(min|max)\((\w+)\)|count(?:\(1\))?")
_PUSHED = re.compile(r"(?:count|min|max)\((?:\*|[^\W\d][\w.]*)\)")
_ICEBERG_SCAN = re.compile(rf"(?:^|\n| )({DOTTED_NAME}) \(branch=|IcebergScan\(table=({DOTTED_NAME})")
_ABOUT_A_TABLE = re.compile(
    r"snapshots|history|refs|partitions|metadata_log_entries|(?:all_)?(?:manifests|entries|(?:data_|delete_)?files)"
)
_MOST_CHECKPOINTS = 200
_LONGEST_NAME = 400
_METADATA_TABLE = "metadata"
"""In place of a lister, for one of the tables in which Iceberg describes a table."""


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
    """The scan for a leaf of any form: formatted or on one line, logical or physical."""
    if CHANGE_FEED in (text := node.title + node.arguments)[: _LONGEST_NAME + len(CHANGE_FEED)]:
        return _change_feed(node, text, names)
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
    if node.name == "MicroBatchScan" and (named := _ICEBERG_SCAN.search(node.fields.get("Output", after))):
        title = named[1] or named[2]
    return Scan(columns, _source(title.strip(), after, location, names))


def _change_feed(node: Node, text: str, names: Names) -> Scan:
    """The scan of Delta's change feed, which prints the whole state of its table."""
    listed = node.fields.get("Output") or text[max(text.rfind("[", 0, text.rfind("#")), 0) :]
    folder, named = LOG_FOLDER.search(text), delta_table(text.rpartition("Some(CatalogTable(")[2], names)
    location = names.location(folder[1]) if folder else None
    table = named.target if named and "Some(CatalogTable(" in text else None
    found = tuple(filter(None, [table or location]))
    return Scan(columns_in(listed)[1], Source(found, location=location if table else None, lister=CHANGE_FEED))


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
    name = names.table(parts := parts_of(written))
    if len(parts) > 3 and _ABOUT_A_TABLE.fullmatch(parts[-1]):
        return Source((names.table(parts[:-1]),), lister=_METADATA_TABLE)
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
    return Source(datasets, _CUT_PATHS if is_cut else None, lister=found[1])


def _datasets(paths: Iterable[str], names: Names, *, is_many: bool) -> tuple[Name, ...]:
    """The datasets at some paths. Several files of one folder are what a pattern matched, so the folder is meant."""
    places = {names.scanned(path) for path in paths}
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
        self._texts: list[str] = []
        self._spelt: dict[int, str] | None = None

    def take(self, scans: list[Scan], texts: list[str]) -> None:
        self._texts, self._spelt = texts, None
        if len(self._by_id) > self._MOST:
            self._by_id.clear()
        self.current = scans
        self._by_id.update({column.id: scan for scan in scans if scan.source.datasets for column in scan.columns})
        self._by_id.pop(NO_ID, None)

    def completed(self, scan: Scan) -> Scan:
        """A scan with what the executed scans add: the paths, and the columns that a cut list leaves out."""
        shown = [column for column in scan.columns if column.id != NO_ID]
        # A relation's columns get their ids in one go.
        unseen = range(shown[-1].id + 1, shown[-1].id + 1 + len(scan.columns) - len(shown)) if shown else range(0)
        twins = (self._by_id.get(id_) for id_ in (*(column.id for column in shown), *unseen))
        twin = next(filter(None, twins), None) or self._by_names(scan)
        source = scan.source
        if twin and (not source.datasets or source.gap is _CUT_PATHS or source.datasets == twin.source.datasets):
            source = twin.source if twin.source.datasets else source
        is_in_one_go = bool(unseen) and shown[-1].id - shown[0].id == len(shown) - 1
        return Scan([*shown, *(self._column(id_, source, is_in_one_go) for id_ in unseen)], source)

    def _column(self, id_: int, source: Source, is_in_one_go: bool) -> Named:
        scan = self._by_id.get(id_)
        if scan is None and is_in_one_go and (name := self._name_of(id_)):
            return Named(name, id_)
        columns = scan.columns if scan and scan.source.datasets == source.datasets else []
        return next((column for column in columns if column.id == id_), Named("", NO_ID))

    def _name_of(self, id_: int) -> str | None:
        """The name with which the plans in hand use a column that none of them defines."""
        if self._spelt is None:
            found = [each for text in self._texts for each in _COLUMN.findall(text)]
            defined = {number for before, _, number in found if before == " AS "}
            self._spelt = {int(number): name for _, name, number in found if number not in defined}
        return self._spelt.get(id_)

    def _by_names(self, scan: Scan) -> Scan | None:
        """The executed scan found by its columns' names, since ids differ through a cache and `count(*)` has none."""
        if scan.source.datasets and scan.source.gap is not _CUT_PATHS:
            return None
        own = {column.name for column in scan.columns}
        paths = [s for s in self.current if s.source.lister and s.source.datasets and not s.source.location]
        fitting = [s for s in paths if {column.name for column in s.columns} <= own and self._may_be(scan, s)]
        return fitting[0] if len({other.source.datasets for other in fitting}) == 1 else None

    def _may_be(self, scan: Scan, other: Scan) -> bool:
        if scan.source.datasets:
            return scan.source.datasets[0] in other.source.datasets
        return not other.columns or len(self.current) == 1


@dataclass
class Memory:
    """What the earlier executions of an application tell about a later one."""

    names: Names = field(default_factory=Names)
    scans: Scans = field(default_factory=Scans)
    checkpoints: dict[tuple[int, ...], Rows] = field(default_factory=dict)
    tables: dict[str, Name] = field(default_factory=dict)
    """Those that a stream's `toTable` has made, by their last part, which their folders go by."""

    def checkpoint(self, rows: Rows) -> None:
        self.checkpoints[tuple(column.id for column in rows.columns)] = rows
        if len(self.checkpoints) > _MOST_CHECKPOINTS:
            del self.checkpoints[next(iter(self.checkpoints))]


@dataclass
class Leaves:
    """For one execution and those inside it."""

    memory: Memory
    batch: Rows | None = None
    """What a stream hands to `foreachBatch`."""
    stream_source: Name | None = None
    """That of a stream whose plan does not name it, such as a Kafka topic."""
    is_stream: bool = False
    follows_delta: bool = False
    """Whether it is a stream from a Delta table, which stops when any of that table's columns is dropped or renamed."""
    behind_rdds: list[Dataset] = field(default_factory=list)
    """The tables that the execution's jobs scanned."""
    aliases: dict[Alias, None] = field(default_factory=dict)
    scanned: list[Value] = field(default_factory=list)
    """The columns that were physically read."""
    materialised: list[Rows] = field(default_factory=list)
    """What Delta may have kept as the source of a write."""
    summaries: dict[Name, set[str]] = field(default_factory=dict)
    """The tables whose statistics stood in for their rows, each with the columns concerned."""

    def rows(self, node: Node) -> Rows:
        scan = scan_of(node, self.memory.names)
        kind = f"{node.name} {node.title or node.arguments[:40]}"
        if node.name in ("Range", "OneRowRelation", "CommandResult") or kind.startswith("Scan OneRowRelation"):
            return _made_of(scan.columns or _range_column(node), CONSTANT)
        if node.name in ("LocalTableScan", "LocalRelation", "EmptyRelation"):
            is_empty = node.arguments.startswith("<empty>") or node.name == "EmptyRelation"
            if is_empty and self.is_stream and not self.batch:  # one of its sources had nothing new
                return _made_of(scan.columns, CONSTANT)
            if self.summaries and node.name == "LocalTableScan" and not is_empty:
                return self._from_statistics(scan.columns)
            if node.name == "LocalTableScan" and scan.columns and all(_PUSHED.fullmatch(c.name) for c in scan.columns):
                return _unknown(scan.columns, _UNNAMED)  # as Iceberg answers from its manifests
            return _unknown(
                scan.columns, _OPTIMISED_AWAY if is_empty and node.name != "LocalRelation" else _FROM_DRIVER
            )
        if "RDD" in kind or kind.startswith("Scan obj#"):
            return self._from_rdd(node, scan.columns)
        return self._from_source(node, self.memory.scans.completed(scan))

    def store(self, table: Name, location: Name) -> None:
        if table.space == "table":
            self.aliases[Alias(location, table, not self.memory.names.is_managed(location))] = None

    def found_at(self, folder: str) -> Name:
        """The dataset in a folder that only Delta's log or a stream's progress names."""
        location = self.memory.names.location(folder)
        if table := self.memory.tables.get(location.parts[0].rpartition("/")[2]) or self.memory.names.table_at(
            location
        ):
            self.store(table, location)
        return location

    def _from_statistics(self, columns: list[Named]) -> Rows:
        """The row that Delta puts in place of a query for `count`, `min` or `max`."""
        read = [Value(name, dataset=table) for table, names in self.summaries.items() for name in sorted(names)]

        def value(name: str) -> Value:
            found = _SUMMARY.fullmatch(name.lower())
            fitting = [each for each in read if not found or each.text == found[2]]
            if not fitting:
                return CONSTANT
            is_clear = len(fitting) == 1 and (found or len(columns) == 1)
            return called(found[1] if found else "function", fitting) if is_clear else Value(gap=_FROM_STATISTICS)

        rows = Rows([Attribute(*column, value(column.name)) for column in columns]).knowing(self.summaries)
        return rows.knowing(Clause("unplaced", each) for each in read) if rows.gaps() else rows

    def _from_rdd(self, node: Node, columns: list[Named]) -> Rows:
        names, checkpoints = [column.name for column in columns], self.memory.checkpoints
        earlier = checkpoints.get(tuple(column.id for column in columns))
        if earlier is None:  # used a second time, or past an aggregate that the optimiser added, it has new ids
            may_be = list(checkpoints.values()) if "heckpoint at" in node.arguments else [*filter(None, [self.batch])]
            may_be = self.materialised if MATERIALISED in node.title + node.arguments else may_be
            fitting = [rows for rows in may_be if _agree(names, [column.name for column in rows.columns])]
            earlier = fitting[0] if len(fitting) == 1 else None
        if earlier is None and ("EmptyRDD[" in node.arguments or (self.is_stream and set(names) >= _OF_A_CHANGE)):
            return _made_of(columns, CONSTANT)  # a change feed begins with one that has no rows
        if earlier is None:
            return _unknown(columns, _FROM_RDD).knowing(self.behind_rdds)
        return earlier.giving(renamed(earlier.columns, columns))

    def _from_source(self, node: Node, scan: Scan) -> Rows:
        source = scan.source
        if not source.datasets and self.stream_source and re.search("Stream|MicroBatch|Continuous", node.name):
            source = Source((self.stream_source,))
        if not source.datasets:
            return _unknown(scan.columns, source.gap or _UNNAMED)
        if source.location and isinstance(source.datasets[0], Name):
            self.store(source.datasets[0], source.location)
        gap = None if source.gap is _CUT_PATHS and self.is_stream else source.gap  # a stream reads one folder
        facts: list[Fact] = [*source.datasets, *filter(None, [gap])]
        if any(node.fields.get(f"Pushed{kind}", "[]") != "[]" for kind in ("Aggregates", "Aggregation", "Joins")):
            return _unknown(scan.columns, _IN_DATABASE).knowing(facts)
        columns = [Attribute(*column, _column(source, column)) for column in scan.columns]
        if "Output" in node.fields:
            self.scanned += [column.value for column in columns]
        if "*" in (pushed := node.fields.get("PushedFilters", "")):  # the source alone applies these
            quiet = re.sub(r"\bIsNotNull\(", "", pushed)
            facts += (Clause("filter", _column(source, Named(name, 0))) for name in _PUSHED_FILTER.findall(quiet))
        return Rows(columns, dict.fromkeys(facts))


def renamed(columns: list[Attribute], names: list[Named]) -> list[Attribute]:
    """The columns under new names, by position. Where the list of new names is cut, the old ones stay."""
    if len(columns) != len(names):
        return [Attribute(*named, Value(gap=CUT)) for named in names]
    return [old if new.id == NO_ID else Attribute(*new, old.value) for old, new in zip(columns, names, strict=True)]


def _agree(shown: list[str], names: list[str]) -> bool:
    return len(shown) == len(names) and all(one in ("", other) for one, other in zip(shown, names, strict=True))


def _column(source: Source, column: Named) -> Value:
    if column.id == NO_ID:
        return Value(gap=CUT)
    is_feed = source.lister in (CHANGE_FEED, *CHANGED_FILES)
    is_about_rows = source.lister == _METADATA_TABLE or (is_feed and column.name in _OF_A_CHANGE)
    if is_about_rows or METADATA_COLUMN.fullmatch(column.name):
        return CONSTANT
    return any_of([Value(column.name.lower(), dataset=dataset) for dataset in source.datasets])


def _made_of(columns: list[Named], value: Value) -> Rows:
    return Rows([Attribute(*column, value) for column in columns])


def _unknown(columns: list[Named], gap: Gap) -> Rows:
    return _made_of(columns, Value(gap=gap)).knowing([gap])


def _range_column(node: Node) -> list[Named]:
    """The column of a Range, which a logical plan does not print."""
    return [Named("id", NO_ID)] if node.name == "Range" else []
