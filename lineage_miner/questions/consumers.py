"""Who reads what. The engine adds up `reads`; Python sees only the totals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Any, TypedDict

from lineage_miner.core.model import STAR
from lineage_miner.core.schedule import Cadence, Cadences
from lineage_miner.graph.coverage import days_without_logs
from lineage_miner.graph.names import Node
from lineage_miner.graph.walk import Row
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition, Function

_KEY = ("asset", "consumer", "account")
_DETAILS = ("identified_by", "tool", "client", "via", "column", "fields", "uses")
_TOTALS: dict[str, Function] = {"statements": "sum", "first_seen": "min", "last_seen": "max", "hours": "bit_or"}


class Consumption(TypedDict):
    """What one consumer has read of one asset, with one account."""

    consumer: str
    tool: str | None
    identified_by: str | None
    account: str | None
    asset: str
    statements: int
    columns: list[str]
    uses: dict[str, list[str]]
    fields: list[str]
    """The fields, with their columns' names, where only those were needed."""
    via: list[str]
    by_name: bool
    clients: list[str]
    first_seen: datetime
    last_seen: datetime
    cadence: str
    scheduled: bool | None


class DailyReads(TypedDict):
    day: date
    asset: str
    consumer: str
    account: str | None
    statements: int


Needs = Callable[[Row], bool]
"""For a question about a field: whether a row of its column's reads needs it."""


def consumers(store: StoreReader, node: Node | None, moment: datetime | None, needs: Needs = bool) -> list[Consumption]:
    return _consumers(store, _of_asset(node), _counted(node), moment, needs)


def consumers_of(store: StoreReader, assets: Collection[str], moment: datetime | None) -> list[Consumption]:
    return _consumers(store, [Among("asset", assets)], [None], moment)


def _consumers(
    store: StoreReader,
    of_assets: list[Condition],
    counted: list[str | None],
    moment: datetime | None,
    needs: Needs = bool,
) -> list[Consumption]:
    groups: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in _totals(store, [*_KEY, *_DETAILS], of_assets, moment):
        groups[_key(row)].append(row)
    cadences = _cadences(store, [*of_assets, Among("column", counted)], moment)
    found = {key: [row for row in groups[key] if row["column"] in counted and needs(row)] for key in cadences}
    return [_consumer(groups[key], found[key], cadences[key]) for key in sorted(found, key=_in_order) if found[key]]


def daily_reads(
    store: StoreReader, node: Node | None, moment: datetime | None, needs: Needs = bool
) -> list[DailyReads]:
    statements: dict[tuple[Any, ...], int] = defaultdict(int)
    where = [*_of_asset(node), Among("column", _counted(node))]
    for row in filter(needs, _totals(store, ["day", *_KEY, "column", "fields"], where, moment)):
        statements[(row["day"], *_key(row))] += row["statements"]
    return [
        {"day": day, "asset": asset, "consumer": consumer, "account": account, "statements": count}
        for (day, asset, consumer, account), count in sorted(statements.items(), key=lambda item: _in_order(item[0]))
    ]


def _key(row: Row) -> tuple[Any, ...]:
    return tuple(row[name] for name in _KEY)


def _in_order(key: tuple[Any, ...]) -> list[Any]:
    return [part or "" for part in key]


def _counted(node: Node | None) -> list[str | None]:
    """The values of `column` that count as a read of it. A `SELECT *` of unknown columns reads them all."""
    return [node.column, STAR] if node and node.column else [None]


def _of_asset(node: Node | None) -> list[Condition]:
    return [Among("asset", [node.asset])] if node else []


def _totals(store: StoreReader, by: list[str], where: list[Condition], moment: datetime | None) -> Iterator[Row]:
    yield from store.totals("reads", by, _TOTALS, [*where, *_finished(moment)]).to_pylist()
    yield from _unfinished(store, by, where, moment)


def _finished(moment: datetime | None) -> list[Condition]:
    return [Between("day", None, moment.date()), Between("last_seen", None, moment)] if moment else []


def _unfinished(store: StoreReader, by: list[str], where: list[Condition], moment: datetime | None) -> list[Row]:
    """The reads of a day that went on after the moment. Only the first statement is sure to have come before."""
    if moment is None or moment.date() == date.max:
        return []
    after = moment + timedelta(microseconds=1)
    spans: list[Condition] = [
        Among("day", [moment.date()]),
        Between("first_seen", None, moment),
        Between("last_seen", after),
    ]
    so_far = (2 << moment.hour) - 1
    return [
        row
        | {"statements": min(row["statements"], 1), "last_seen": row["first_seen"]}
        | {"hours": row["hours"] and row["hours"] & so_far}
        for row in store.totals("reads", by, _TOTALS, [*where, *spans]).to_pylist()
    ]


def _cadences(store: StoreReader, where: list[Condition], moment: datetime | None) -> dict[tuple[Any, ...], Cadence]:
    by = [*_KEY, "day"]
    daily = store.totals("reads", by, {"hours": "bit_or"}, [*where, *_finished(moment)])
    last_day = {_key(row): (row["day"], row["hours"]) for row in _unfinished(store, by, where, moment)}
    judge = Cadences(days_without_logs(store))
    cadences = {key: judge.of({day: hours or 0}) for key, (day, hours) in last_day.items()}
    for key, days, hours in _activity(daily):
        if key in last_day:
            days, hours = [*days, last_day[key][0]], [*hours, last_day[key][1]]
        cadences[key] = judge.of(_by_day(days, hours))
    return cadences


def _activity(daily: Any) -> Iterator[tuple[tuple[Any, ...], list[date], list[int | None]]]:
    """Each consumer's days and hours, one consumer at a time."""
    lists = daily.sort_by("day").group_by(_KEY, use_threads=False).aggregate([("day", "list"), ("hours", "list")])
    for batch in lists.to_batches(max_chunksize=1000):
        for row in batch.to_pylist():
            yield _key(row), row["day_list"], row["hours_list"]


def _by_day(days: Sequence[date], hours: Sequence[int | None]) -> dict[date, int]:
    bits: dict[date, int] = defaultdict(int)
    for day, some in zip(days, hours, strict=True):
        bits[day] |= some or 0
    return bits


def _fields(reads: list[Row]) -> set[str]:
    whole = {row["column"] for row in reads if row["fields"] is None}
    partial = (row for row in reads if row["column"] not in (*whole, STAR))
    return {f"{row['column']}.{path}" for row in partial for path in row["fields"]}


def _consumer(reads: list[Row], counted: list[Row], rhythm: Cadence) -> Consumption:
    latest = max(counted, key=lambda row: (row["last_seen"], row["tool"] or "", row["identified_by"] or ""))
    uses: dict[str, set[str]] = defaultdict(set)
    for row in (row for row in reads if row["column"]):
        uses[row["column"]].update(row["uses"])
    paths = sorted(row["via"] for row in counted)
    return {
        "consumer": latest["consumer"],
        "tool": latest["tool"],
        "identified_by": latest["identified_by"],
        "account": latest["account"],
        "asset": latest["asset"],
        "statements": sum(row["statements"] for row in counted),
        "columns": sorted(uses),
        "uses": {column: sorted(uses[column]) for column in sorted(uses)},
        "fields": sorted(_fields(reads)),
        "via": list(dict.fromkeys(view for path in paths for view in path)),
        "by_name": [] in paths,
        "clients": sorted({row["client"] for row in reads if row["client"]}),
        "first_seen": min(row["first_seen"] for row in counted),
        "last_seen": latest["last_seen"],
        "cadence": rhythm.label,
        "scheduled": None if latest["hours"] is None else rhythm.scheduled,
    }
