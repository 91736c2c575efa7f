"""The data in a page: one line of JSON for the graph, then one for each node's passport."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, time, timedelta, timezone
from functools import cache

import msgspec

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.answers.passports import passports
from lineage_miner.graph.coverage import days_without_logs
from lineage_miner.graph.edges import among, grouped
from lineage_miner.graph.names import Node
from lineage_miner.graph.timeline import Link, Timeline
from lineage_miner.model import STAR
from lineage_miner.phrases import counted
from lineage_miner.reports.passport.cells import NOT_KNOWN, Cell, Section, Sheet, cell, facts, several
from lineage_miner.reports.passport.sections import sheet
from lineage_miner.reports.rows import Row
from lineage_miner.reports.text import clean, day


class Contents:
    def __init__(self, inquiry: Inquiry, timeline: Timeline, assets: list[str]) -> None:
        self._store, self._timeline, self._days = inquiry.store, timeline, timeline.days
        self._passports = passports(inquiry, assets)
        self._ids = {asset: number for number, asset in enumerate(assets)}
        self._links = [link for link in timeline.links if link.source in self._ids and link.target in self._ids]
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
        ids, tidy, column_links = self._ids, self._clean, self._timeline.column_links(self._ids)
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
        """Most links share their days with many others, so each set is written once."""
        return self._sets.setdefault(days, len(self._sets))

    def _best_connected(self) -> str:
        held = [link for link in self._links if link.days >> (len(self._days) - 1)]
        out, into = Counter(link.source for link in held), Counter(link.target for link in held)
        return max(self._ids, key=lambda asset: (out[asset] * into[asset], out[asset] + into[asset]))

    def _assets(self, column_links: list[Link]) -> Iterator[Row]:
        beyond: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for link in self._timeline.links:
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
                "beyond": {way: len(assets) for way, assets in beyond[asset].items()},
                "schemas": [
                    [self._set(self._days.between(row["valid_from"], row["valid_to"])), [*map(clean, row["columns"])]]
                    for row in schemas[asset]
                ],
            }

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
            "about": link.job and f"Job: {clean(link.job)}",
            "oldName": self._clean(link.old_name),
        }

    def _needs_an_arrow(self, read: Row) -> bool:
        """A job's read is drawn as the edge that it makes, and a read through a view as a read of the view."""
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
