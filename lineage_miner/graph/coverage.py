"""How much of the log stands behind an answer, and what is missing from it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from datetime import date, datetime, timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow.compute as pc

from lineage_miner.assets.matching import NameIndex
from lineage_miner.assets.rules import AssetRules
from lineage_miner.core.model import REMEDIES, Gap, remedy_for
from lineage_miner.core.wording import listed
from lineage_miner.graph.cache import Lookups, once_per_store
from lineage_miner.graph.times import minute
from lineage_miner.graph.walk import Row
from lineage_miner.parse.ir import decode
from lineage_miner.parse.plans.outline import is_plan
from lineage_miner.parse.plans.text import as_sql
from lineage_miner.parse.sql.engine_lineage import as_shown
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition, Function
from lineage_miner.store.tables import NO_LOGS

_STATUSES = ("used", "set_aside", "gap")
_REMEDIES = {reason.value: remedy for reason, remedy in REMEDIES.items()}
_MOST_NAMED = 3


def coverage(store: StoreReader, moment: datetime | None) -> list[Row]:
    groups: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in _until(store, moment):
        if row["status"] != NO_LOGS:
            groups[row["status"], row["reason"]].append(row)
    rows: list[Row] = [
        {"status": status, "reason": reason, **_over_days(group)}
        | {"remedy": _REMEDIES.get(reason or "") if status == "gap" else None}
        for (status, reason), group in groups.items()
    ]
    rows.sort(key=lambda row: (_STATUSES.index(row["status"]), -row["statements"], row["reason"] or ""))
    return rows + [
        {"status": NO_LOGS, "reason": dialect, "statements": 0, "first_day": first, "last_day": last}
        | {"remedy": "Mine the logs of these days."}
        for first, last, dialect in _missing(store, moment)
    ]


def gaps_in_full(store: StoreReader, moment: datetime | None) -> list[Row]:
    """Each with its `shape_id`, its statements on each of its `days`, and its `places`: dialect, database and file."""
    groups: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
    spans: list[list[Condition]] = [[Between("day", None, moment.date())], [Among("day", [None])]] if moment else [[]]
    totals: dict[str, Function] = {"statements": "sum", "line": "min"}
    by = ["reason", "detail", "shape_id", "day", "file", "dialect", "database"]
    for where in spans:
        for row in store.totals("gaps", by, totals, where).to_pylist():
            groups[row["reason"], row["detail"], row["shape_id"]].append(row)
    texts = statement_texts(store, {shape_id for _, _, shape_id in groups})
    rows = []
    for (reason, detail, shape_id), group in groups.items():
        file, line = min((row["file"], row["line"]) for row in group)
        place = {"file": file, "line": line, "statement": texts.get(shape_id), "remedy": remedy_for(reason, detail)}
        rows.append({"reason": reason, "detail": detail, **_over_days(group), **place})
        days: Counter[date] = Counter()
        for row in (row for row in group if row["day"]):
            days[row["day"]] += row["statements"]
        places = {(row["dialect"], row["database"], row["file"]) for row in group}
        rows[-1] |= {"shape_id": shape_id, "days": days, "places": sorted(places, key=str)}
    return sorted(rows, key=lambda row: (-row["statements"], row["reason"], row["detail"], row["statement"] or ""))


def gaps_of_exports(store: StoreReader, moment: datetime | None) -> list[Row]:
    """The definitions that were not understood in the catalog exports of a time, in the form of `gaps_in_full`."""
    place = ["system", "catalog", "schemas"]
    exports = store.select("catalog_exports", [*place, "exported_at"]).sort_by("exported_at").to_pylist()
    latest: dict[str, datetime] = {}
    for row in exports:
        if (key := repr([*map(row.get, place)])) not in latest or row["exported_at"] <= (moment or row["exported_at"]):
            latest[key] = row["exported_at"]
    if not latest:
        return []
    objects = store.select("catalog_objects", ["object_id", "shape_id"], [Between("shape_id")])
    shapes = store.select(
        "shapes", ["shape_id", "text", "effects"], [Among("shape_id", objects["shape_id"].to_pylist())]
    )
    unsure = objects.join(
        shapes.filter(pc.match_substring(shapes["effects"], Gap.__name__)), "shape_id", join_type="inner"
    )
    found, where = list[Row](), [Among("exported_at", {*latest.values()})]
    for export in store.select("catalog_exports", where=where).to_pylist() if unsure else ():
        told = {"statements": 1, "first_day": None, "last_day": None, "file": export["file"], "line": 0, "days": {}}
        found += (
            {"reason": gap.reason.value, "detail": gap.detail, "remedy": REMEDIES.get(gap.reason)}
            | told
            | {"statement": shape["text"], "shape_id": shape["shape_id"]}
            | {"places": [(export["dialect"], export["catalog"], export["file"])]}
            for shape in unsure.filter(pc.field("object_id").isin(export["objects"])).sort_by("shape_id").to_pylist()
            for gap in decode(shape["effects"])
            if isinstance(gap, Gap)  # one in a routine's body counts when that is called
        )
    return found


def readable(text: str | None) -> str | None:
    """A shape's text as it is shown: SQL as it is, and a Spark plan like SQL."""
    return as_sql(text) if text and is_plan(text) else text


def statement_texts(store: StoreReader | Lookups, shape_ids: Collection[int | None]) -> dict[int | None, str]:
    """The masked text of some shapes."""
    wanted = set(shape_ids) - {None}
    shapes = store.select("shapes", ["shape_id", "text"], [Among("shape_id", wanted)]).to_pylist() if wanted else []
    return {row["shape_id"]: as_shown(row["text"]) for row in shapes}


@once_per_store
def beginning(store: StoreReader) -> datetime:
    """The time of the first statement or catalog export."""
    exported = store.totals("catalog_exports", ["exported_at"], {})["exported_at"].to_pylist()
    start: datetime = min(filter(None, (store.published["logs_from"], *exported, store.known_at)))
    return start


def end_of_logs(store: StoreReader, moment: datetime | None) -> datetime:
    """The last time that an answer for the moment can know of."""
    end: datetime = min(filter(None, (moment, store.published["logs_until"], store.known_at)))
    return end


@once_per_store
def days_without_logs(store: StoreReader) -> set[date]:
    return {row["day"] for row in _until(store, None) if row["status"] == NO_LOGS}


def caveats(store: StoreReader, moment: datetime | None) -> list[str]:
    """What the logs cannot say about that time."""
    first, last = store.published["logs_from"], store.published["logs_until"]
    said = []
    if store.asset_rules.kept:
        said.append("The store's `include` or `exclude` rules leave some assets out.")
    if idle := _idle_includes(store):
        said.append(f"Under `include`, these match no asset: {listed(idle, _MOST_NAMED)}. Check the spelling.")
    if moment and first and moment < first:
        said.append(f"The logs begin on {minute(first)}: nothing is known of the time asked for.")
    if moment and last and moment > last:
        said.append(f"The logs end on {minute(last)}, before the time asked for: this is how things stood then.")
    if missing := _missing(store, moment):
        named = [
            f"{start}{f' to {end}' if end > start else ''} ({', '.join(dialect for *_, dialect in alike)})"
            for (start, end), alike in groupby(missing, itemgetter(0, 1))
        ]
        more = ", and earlier days that `coverage` lists" if len(named) > _MOST_NAMED else ""
        said.append(f"No logs for {', '.join(named[-_MOST_NAMED:])}{more}.")
    return said


@once_per_store
def _idle_includes(store: StoreReader) -> list[str]:
    """The patterns that keep nothing, so that what they were meant for is missing from every answer."""
    patterns = store.asset_rules.include
    assets = NameIndex(store.table("assets")["asset"].to_pylist() if patterns else ())
    tests = {pattern: re.compile(AssetRules(include=(pattern,)).kept or "").match for pattern in patterns}
    return [pattern for pattern, keeps in tests.items() if not any(map(keeps, assets.likely(pattern.lower())))]


def _missing(store: StoreReader, moment: datetime | None) -> list[tuple[date, date, str]]:
    days: dict[str, set[date]] = defaultdict(set)
    for row in _until(store, moment):
        if row["status"] == NO_LOGS:
            days[row["dialect"]].add(row["day"])
    return sorted((*span, dialect) for dialect in days for span in _ranges(days[dialect]))


def _ranges(days: set[date]) -> Iterable[tuple[date, date]]:
    one = timedelta(1)
    firsts, lasts = (sorted(day for day in days if day + step not in days) for step in (-one, one))
    return zip(firsts, lasts, strict=True)


def _until(store: StoreReader, moment: datetime | None) -> list[Row]:
    rows: list[Row] = store.table("coverage").to_pylist()
    return [row for row in rows if moment is None or row["day"] is None or row["day"] <= moment.date()]


def _over_days(rows: list[Row]) -> Row:
    days = [row["day"] for row in rows if row["day"]]
    total = sum(row["statements"] for row in rows)
    return {"statements": total, "first_day": min(days, default=None), "last_day": max(days, default=None)}
