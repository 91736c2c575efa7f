"""The explorer: the graph as one HTML file that needs no network, or as Mermaid or DOT."""

from __future__ import annotations

import base64
import gzip
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta, timezone
from functools import cache
from itertools import count
from typing import NamedTuple

import msgspec

from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import CATALOG, STAR
from lineage_miner.core.wording import clean, counted, day
from lineage_miner.graph.coverage import days_without_logs
from lineage_miner.graph.daily_graph import DailyGraph, Link
from lineage_miner.graph.declared_edges import DeclaredEdges
from lineage_miner.graph.edges import among, grouped
from lineage_miner.graph.hints import sketched
from lineage_miner.graph.names import Node
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.questions.passport import Passport, passports
from lineage_miner.reports.diagrams import Diagram, as_dot, as_mermaid, everything, surroundings
from lineage_miner.reports.markup import Page
from lineage_miner.reports.passport import NOT_KNOWN, Cell, Section, Sheet, cell, facts, several, sheet
from lineage_miner.reports.rows import Row
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among

MOST_ASSETS, MOST_COLUMN_EDGES = 10_000, 500_000
_NARROW_IT = "Name an asset, and give --depth N for only what lies within N edges of it."
_SCRIPTS = "elements lineage scene layout viewport canvas panel search slider main".split()
_DIAGRAMS = {"mermaid": as_mermaid, "dot": as_dot}


class _Extent(NamedTuple):
    assets: list[str]
    cut: str | None
    """In words, what is left out."""


class _Contents:
    """The data in a page: one line of JSON for the graph, then one for each node's passport."""

    def __init__(self, snapshot: Snapshot, daily: DailyGraph, assets: list[str]) -> None:
        self._store, self._daily, self._days = snapshot.store, daily, daily.days
        self._passports = passports(snapshot, assets)
        self._ids = {asset: number for number, asset in enumerate(assets)}
        self._links = [link for link in daily.links if link.source in self._ids and link.target in self._ids]
        self._drawn = {(link.source, name) for link in self._links for name in (link.job, link.target)}
        reads = grouped((row for each in self._passports.values() for row in each["consumers"]), "consumer")
        self._reads = {name: rows for name, rows in reads.items() if any(map(self._needs_an_arrow, rows))}
        self._sets: dict[int, int] = {}
        self._clean = cache(lambda text: text and clean(text))

    def lines(self, start: Node | None) -> Iterator[bytes]:
        yield msgspec.json.encode(self._graph(start or Node(self._best_connected())))
        yield from (_packed(sheet(passport)) for passport in self._passports.values())
        yield from (_packed(_of_a_consumer(reads)) for reads in self._reads.values())

    def _graph(self, start: Node) -> Row:
        ids, tidy, column_links = self._ids, self._clean, self._daily.column_links(self._ids)
        midnights = [datetime.combine(each, time(), timezone.utc) for each in days_without_logs(self._store)]
        graph = {
            "firstDay": self._days.first,
            "dayCount": len(self._days),
            "noLogs": self._set(sum(self._days.between(each, each + timedelta(1)) for each in midnights)),
            "start": {"node": ids[start.asset], "column": tidy(start.column)},
            "nodes": [*self._assets(column_links), *self._consumers()],
            "links": [*map(self._link, self._links), *self._read_links()],
            "columnLinks": [
                [
                    *(ids[link.source], ids[link.target], self._set(link.days)),
                    *map(tidy, (link.source_column, link.target_column, link.how, link.expression, link.method)),
                    bool(link.old_name),
                ]
                for link in column_links
            ],
        }
        return graph | {"days": [f"{days:x}" for days in self._sets]}

    def _set(self, days: int) -> int:
        """The number of a set of days. Most links share their days with many others, so each set is written once."""
        return self._sets.setdefault(days, len(self._sets))

    def _best_connected(self) -> str:
        valid = [link for link in self._links if link.days >> (len(self._days) - 1)]
        out, into = Counter(link.source for link in valid), Counter(link.target for link in valid)
        return max(self._ids, key=lambda asset: (out[asset] * into[asset], out[asset] + into[asset]))

    def _assets(self, column_links: list[Link]) -> Iterator[Row]:
        beyond: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for link in self._daily.links:
            if link.target not in self._ids:
                beyond[link.source]["down"].add(link.target)
            if link.source not in self._ids and not link.old_name:
                beyond[link.target]["up"].add(link.source)
        # A path passes through a `*` only for the columns that the asset does not have of its own.
        starred = {link.target for link in column_links if link.target_column == STAR}
        schemas = grouped(among(self._store.table("schemas"), "asset", starred).to_pylist(), "asset")
        logged = set(self._store.table("assets")["asset"].to_pylist())
        for asset, passport in self._passports.items():
            life = self._days.between(passport["first_seen"], passport["dropped_at"])
            words = [passport["owner"] or "", *passport["terms"], *passport["tags"], *passport["labels"]]
            yield {
                "name": clean(asset),
                "type": clean(passport["type"] or "asset"),
                "group": "assets",
                "isUnlogged": asset not in logged,
                "life": self._set(life & ~(passport["absent"] << len(self._days) - 1)),
                "isDropped": bool(passport["dropped_at"]),
                "columns": [self._clean(entry["column"]) for entry in passport["dictionary"]],
                "words": clean(" ".join(words)),
                **self._days_of_edits(passport),
                "beyond": {way: len(assets) for way, assets in beyond[asset].items()},
                "schemas": [
                    [self._set(self._days.between(row["valid_from"], row["valid_to"])), [*map(clean, row["columns"])]]
                    for row in schemas[asset]
                ],
            }

    def _days_of_edits(self, passport: Passport) -> Row:
        """The days on which only a statement changed, and those on which other column edges are new logic."""

        def days(changes: Iterable[Row]) -> int:
            since = {self._days.between(change["at"], None) for change in changes if change["at"]}
            return self._set(sum({each & -each for each in since}))

        changes = [change for change in passport["changes"] if change["breaking"] and change["kind"] != "schedule"]
        edited = {"edited": days(change for change in changes if change["kind"] == "logic")}
        # The edges of a plan also differ with how Spark logged it, which only the change log tells apart.
        has_plans = any(edge["method"] == SPARK_PLAN.name for edge in passport["inputs"])
        return edited | ({"logicDays": days(changes)} if has_plans else {})

    def _consumers(self) -> Iterator[Row]:
        for name, reads in self._reads.items():
            life = self._days.between(min(read["first_seen"] for read in reads), None)
            yield {"name": clean(name), "type": "consumer", "group": "consumers", "life": self._set(life)}

    def _link(self, link: Link) -> Row:
        return {
            "source": self._ids[link.source],
            "target": self._ids[link.target],
            **{name: self._set(getattr(link, name)) for name in ("days", "dormant", "overdue")},
            "method": link.method,
            "confidence": link.confidence,
            "about": "By definition" if link.method == CATALOG else link.job and f"Job: {clean(link.job)}",
            "oldName": self._clean(link.old_name),
        }

    def _needs_an_arrow(self, read: Row) -> bool:
        """Whether a read is not already drawn as its job's edge, or as a read of a view."""
        is_direct = read["by_name"] or not any(view in self._ids for view in read["via"])
        return is_direct and (read["asset"], read["consumer"]) not in self._drawn

    def _read_links(self) -> Iterator[Row]:
        for number, all_reads in enumerate(self._reads.values(), len(self._ids)):
            for asset, reads in grouped(all_reads, "asset").items():
                if any(map(self._needs_an_arrow, reads)):
                    statements = counted(sum(read["statements"] for read in reads), "statement")
                    yield {
                        "source": self._ids[asset],
                        "target": number,
                        "days": self._set(self._days.between(min(read["first_seen"] for read in reads), None)),
                        **dict.fromkeys(("dormant", "overdue"), self._set(0)),
                        "method": "read",
                        "about": f"{statements}, the last on {day(max(read['last_seen'] for read in reads))}",
                        "columns": sorted({clean(column) for read in reads for column in read["columns"]}),
                    }


def _of_a_consumer(reads: list[Row]) -> Sheet:
    def every(field: str) -> Cell:
        return several(sorted({read[field] for read in reads if read[field]}), otherwise=NOT_KNOWN)

    rows = [
        [
            cell(read["asset"], "asset"),
            cell(f"{read['cadence']}, {counted(read['statements'], 'statement')}"),
            cell(f"last {read['last_seen']:%Y-%m-%d}"),
            several(read["columns"], "code"),
        ]
        for read in reads
    ]
    identity = facts("Identity", [("Tool", every("tool")), ("Accounts", every("account"))])
    return Sheet("", [], [identity, Section("Reads", ("Asset", "Reads", "Read", "Columns"), rows)])


def _packed(page: Sheet) -> bytes:
    sections = [section._asdict() for section in page.sections]
    return msgspec.json.encode(page._asdict() | {"sections": sections})


def _all_assets(store: StoreReader, moment: datetime | None) -> set[str]:
    """The assets that were known by then."""
    logged = store.table("assets").to_pylist()
    first_seen = [(row["asset"], row["first_seen"]) for row in logged]
    first_seen += ((row["asset"], row["scanned_at"]) for row in sketched(store))
    described = {row["asset"] for row in DeclaredEdges(store, moment).descriptions() if row["type"]}
    return described | {asset for asset, at in first_seen if not (at and moment and at > moment)}


def _check_size(assets: set[str]) -> None:
    if len(assets) > MOST_ASSETS:
        raise ConfigError(f"The store has {len(assets):,} assets, and a page holds {MOST_ASSETS:,}. {_NARROW_IT}")


def _extent(store: StoreReader, known: set[str], links: list[Link], focus: str | None, depth: int | None) -> _Extent:
    """All of the store if it fits and no depth is given; else what the focus ever came from or went to."""
    assets = known | {end for link in links for end in link[:2]} | ({focus} if focus else set())
    if not assets:
        raise ConfigError("The store has no assets to show for that time.")
    if focus is None or (depth is None and len(assets) <= MOST_ASSETS):
        _check_size(assets)
        found = _Extent(sorted(assets), None)
    else:
        near = list(dict.fromkeys(_nearest_first(links, focus, depth)))
        within = f" within {counted(depth, 'edge')}" if depth else ""
        part = f"the nearest {MOST_ASSETS:,} of the {len(near):,}" if len(near) > MOST_ASSETS else "those"
        cut = (
            f"This file holds {len(near[:MOST_ASSETS]):,} of the store's {len(assets):,} assets: {part} upstream or "
            f"downstream of {focus}{within}. Search and column paths end where it does."
        )
        found = _Extent(sorted(near[:MOST_ASSETS]), cut if len(near[:MOST_ASSETS]) < len(assets) else None)
    edges = len(store.select("column_edges", ["masked"], [Among("target", found.assets)]))
    if edges > MOST_COLUMN_EDGES:
        raise ConfigError(f"That takes {edges:,} column edges, and a page holds {MOST_COLUMN_EDGES:,}. {_NARROW_IT}")
    return found


def _nearest_first(links: list[Link], focus: str, depth: int | None) -> Iterator[str]:
    beyond: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for link in links:
        beyond[link.source, False].add(link.target)
        beyond[link.target, True].update([] if link.old_name else [link.source])
    front, seen = {(focus, False), (focus, True)}, set()
    for _ in count() if depth is None else range(depth + 1):
        if not front:
            return
        yield from sorted(asset for asset, _ in front)
        seen |= front
        front = {(far, is_up) for asset, is_up in front for far in beyond[asset, is_up]} - seen


def _as_html(snapshot: Snapshot, start: Node | None, depth: int | None, hints: bool) -> tuple[str, str | None]:
    """The page; and, if it holds only part of the store, a sentence that says so."""
    store, moment = snapshot.store, snapshot.moment
    known = _all_assets(store, moment)
    if start is None:
        _check_size(known)  # before the slow part
    daily = DailyGraph(store, moment)
    assets, cut = _extent(store, known, daily.links, start and start.asset, depth)
    data = b"".join(line + b"\n" for line in _Contents(snapshot, daily, assets).lines(start))
    page, (understood, total) = Page("explorer"), snapshot.understood
    html = page.render(
        "explorer.html",
        style=Page("passport").part("cells.css") + page.part("style.css"),
        scripts=[_dagre(page), *(page.part(f"{name}.js") for name in _SCRIPTS)],
        data=base64.b64encode(gzip.compress(data, 6, mtime=0)).decode(),
        name=start and str(start),
        assets=len(assets),
        hints=hints,
        cut=cut,
        caveats=snapshot.caveats(),
        version=snapshot.version,
        understood=understood,
        total=total,
        last_day=daily.days.first + timedelta(len(daily.days) - 1),
    )
    return html, cut


def _dagre(page: Page) -> str:
    """The layout library with its licence, and without the comments that point to files beside it."""
    code = page.part("dagre/dagre.min.js").partition("\n/*! For license")[0]
    return f"/* dagre and graphlib\n\n{page.part('dagre/LICENSE')}*/\n{code}"


def explore(
    snapshot: Snapshot, name: str | None, format_: str = "html", *, depth: int | None = None, hints: bool = False
) -> Diagram:
    store, moment, start = snapshot.store, snapshot.moment, None if name is None else snapshot.find(name)
    if format_ not in ("html", *_DIAGRAMS):
        raise ConfigError(f"There is no format {format_!r}. Choose html, mermaid or dot.")
    if depth is not None and (depth < 1 or start is None):
        raise ConfigError("A depth needs the name of an asset or a column, and must be 1 or more.")
    if format_ == "html":
        return Diagram(*_as_html(snapshot, start, depth, hints))
    if start:
        return _DIAGRAMS[format_](*surroundings(store, start, moment, depth, True, hints))
    boxes, arrows = everything(store, moment, hints)
    diagram = _DIAGRAMS[format_](boxes, arrows)
    if diagram.cut:
        raise ConfigError(f"{len(boxes):,} assets and {len(arrows):,} edges are too many for a diagram. Name an asset.")
    return diagram
