"""How many days of complete logs stand behind the claim that something is not used."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import date, timedelta

from lineage_miner.answers.doubts import MOST_UNREAD
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.graph.walk import Row


class Backing:
    """A day is complete for an asset if every log has it, few statements hide their tables, and no gap names it."""

    def __init__(self, inquiry: Inquiry, first: date, last: date, assets: Collection[str]) -> None:
        store = inquiry.store
        self.gaps = [
            gap
            for gap in inquiry.doubts.in_full(assets, columns=True, reads=True)
            if (gap["last_day"] or last) >= first
        ]
        self._naming: dict[str, list[Row]] = defaultdict(list)
        blind: Counter[date] = Counter()
        for gap in self.gaps:
            for asset in gap["names"]:
                self._naming[asset].append(gap)
            blind.update(gap["days"] if gap["hides_names"] else {})
        logged: Counter[date] = Counter()
        missing: set[date] = set()
        for row in store.table("coverage").to_pylist():
            logged[row["day"]] += row["statements"] if row["status"] in ("used", "gap") else 0
            missing.update([row["day"]] if row["status"] == "no_logs" else ())
        days = (first + timedelta(offset) for offset in range((last - first).days + 1))
        self._complete = [d for d in days if d in logged and d not in missing and blind[d] <= MOST_UNREAD * logged[d]]
        self._first_seen: dict[str, date] = {}
        self._database_seen: dict[str, date] = {}
        for row in store.select("assets", ["asset", "first_seen"]).drop_null().to_pylist():
            day, database = row["first_seen"].date(), _database(row["asset"])
            self._first_seen[row["asset"]] = day
            self._database_seen[database] = min(day, self._database_seen.get(database, day))

    def of(self, assets: Collection[str], *, columns: bool = False) -> tuple[int, int]:
        """The days that are complete for all of these, and the number of gaps that name one."""
        gaps = {id(g): g for asset in assets for g in self._naming[asset] if columns or not g["hides_only_columns"]}
        spoilt = {day for gap in gaps.values() for day in gap["days"]}
        # One that only a catalog export shows is watched for as long as its database is.
        began = max(self._first_seen.get(a) or self._database_seen.get(_database(a), date.max) for a in assets)
        return sum(day >= began and day not in spoilt for day in self._complete), len(gaps)


def _database(asset: str) -> str:
    return asset.rsplit(".", 2)[0] if asset.count(".") > 1 else ""
