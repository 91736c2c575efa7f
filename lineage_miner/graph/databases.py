"""Which database an asset is in, and what the store holds of that database: catalog exports, and logs."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from datetime import date, datetime
from functools import cache, cached_property
from typing import NamedTuple

import pyarrow.compute as pc

from lineage_miner.assets.built_in import is_built_in
from lineage_miner.assets.names import SERVER_MARK, AssetName, Claim, is_location
from lineage_miner.core.dialects import DIALECTS, Dialect
from lineage_miner.core.model import FAST_SECONDS, micros
from lineage_miner.graph.coverage import end_of_logs
from lineage_miner.graph.outages import Outage, outages
from lineage_miner.graph.walk import Row
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition

_ENGINES = {dialect.engine: dialect for dialect in DIALECTS.values()}
_EXPORT = ["system", "dialect", "catalog", "schemas", "exported_at", "missing", "settings", "is_dump"]


class Database(NamedTuple):
    """Where something is, or ran. A part that is not known is empty, and could be any."""

    engine: str = ""
    system: str = ""
    name: str = ""
    """A catalog, or a schema where the engine has no catalogs."""

    def __str__(self) -> str:
        return self.name or self.system or self.engine or "this database"

    @property
    def dialect(self) -> Dialect:
        return _ENGINES.get(self.engine, DIALECTS["ansi"])

    def could_be(self, other: Database) -> bool:
        return all(not own or not theirs or own == theirs for own, theirs in zip(self, other, strict=True))

    def reaches(self, other: Database) -> bool:
        """Whether what runs here could use a table there."""
        return self._replace(name=self.name * self.dialect.databases_are_apart).could_be(other)


PATHS = Database(DIALECTS["spark"].engine)
"""Where files count as being."""


class _Schema(NamedTuple):
    database: Database
    is_built_in: bool
    listed_until: int | None


class Databases:
    def __init__(self, store: StoreReader, moment: datetime | None) -> None:
        self._store, self._moment = store, moment
        self._exports = sorted(store.select("catalog_exports", _EXPORT).to_pylist(), key=lambda row: row["exported_at"])
        self._in_schema, self.exports_of = cache(self._schema_called), cache(self._exports_of)
        self._logged, self.outages = cache(self._logged_from), cache(self._outages)

    def of(self, asset: str) -> Database:
        """The database of an asset, or of a routine that is named as one."""
        return PATHS if is_location(asset) else self._schema_of(asset).database

    def is_built_in(self, name: str) -> bool:
        """Whether a relation or a routine is the engine's own, as its catalogs are."""
        schema = self._schema_of(name)
        return schema.is_built_in if "." in name else name.startswith(schema.database.dialect.system_prefixes)

    def listed_until(self, name: str) -> int | None:
        """The time of the last whole export that would have listed an object of this name, had there been one."""
        return self._schema_of(name).listed_until

    def _schema_of(self, name: str) -> _Schema:
        return self._in_schema(name if '"' in name else f"{name[: name.rfind('.') + 1]}*")

    def _schema_called(self, member: str) -> _Schema:
        name = AssetName.parse(member)
        database, qualifier = self._database(name.system, name.parts[:-1]), name.parts[:-1]
        is_own = is_built_in(".".join([*qualifier, ""]), database.engine)
        times = (
            row["exported_at"]
            for row in self.exports_of(database)
            if not (row["missing"] or row["is_dump"])
            and (not row["schemas"] or "".join(qualifier[-1:]) in row["schemas"])
        )
        return _Schema(database, is_own, max((micros(at) for at in times if at <= (self._moment or at)), default=None))

    def of_session(self, dialect: str | None, database: str | None) -> Database:
        """Where a statement ran, given its session's database as the names of assets begin."""
        is_schema = dialect and not DIALECTS[dialect].has_catalogs
        found = self.of(f"{database}.*" if is_schema else f"{database}.*.*") if database else Database()
        engine = DIALECTS[dialect].engine if dialect else found.engine
        return found if found.engine == engine else Database(engine, "", found.name)

    def _database(self, system: str, qualifier: tuple[str, ...]) -> Database:
        catalog, schema = ".".join(qualifier[:-1]), "".join(qualifier[-1:])
        claims = self._claims.get(catalog) or self._claims.get(f".{schema}") or self._unnamed
        claims = [claim for claim in claims if system in (claim.system, claim.engine)] or claims
        # Events name the server that a query log leaves unnamed.
        systems = {claim.system for claim in claims if SERVER_MARK not in claim.system}
        found = Database(_only({claim.engine for claim in claims}), system or _only(systems))
        return found._replace(name=catalog or ("" if found.dialect.has_catalogs else schema))

    @cached_property
    def _claims(self) -> dict[str, list[Claim]]:
        """By catalog, or by a dot and the schema."""
        claims = [Claim(*claim) for claim in json.loads(self._store.published["state"] or "{}").get("claims", [])]
        claims += (
            Claim(row["catalog"] or "", schema, DIALECTS[row["dialect"]].engine, row["system"])
            for row in self._exports
            for schema in row["schemas"] or [""]
        )
        by_name = defaultdict(list)
        for claim in claims:
            by_name[claim.catalog or f".{claim.schema}"].append(claim)
        return by_name

    @cached_property
    def _unnamed(self) -> list[Claim]:
        """The engines that a table may be in, if no statement or export shows which has its database."""
        dialects = {*self._store.table("coverage")["dialect"].to_pylist(), *(row["dialect"] for row in self._exports)}
        return [Claim("", "", DIALECTS[name].engine, "") for name in dialects - {None}]

    def _exports_of(self, database: Database) -> list[Row]:
        """The catalog exports that list some of a database, oldest first. The first also stands for the past."""

        def lists(row: Row) -> bool:
            dialect = DIALECTS[row["dialect"]]
            names = [row["catalog"] or ""] if dialect.has_catalogs else row["schemas"] or [""]
            return any(Database(dialect.engine, row["system"], name).could_be(database) for name in names)

        rows = list(filter(lists, self._exports))
        return [row for row in rows if not self._moment or row["exported_at"] <= self._moment] or rows[:1]

    def is_listed(self, database: Database) -> bool:
        """Whether exports list a database, or all of its schemas that the logs show. They may say what they miss."""
        exports = self.exports_of(database)
        if not exports or not all(row["schemas"] for row in exports):
            return bool(exports)
        logged = {
            schema for place, schemas in self._logged(None).items() if place.could_be(database) for schema in schemas
        }
        return logged <= {schema for row in exports for schema in row["schemas"]}

    def is_logged(self, database: Database, first: date | None) -> bool:
        """Whether the logs have ever used a database, and from a day on have anything that could reach it."""
        lately = (place.reaches(database) for place in self._logged(first))
        return any(map(database.could_be, self._logged(None))) and any(lately)

    def _logged_from(self, first: date | None) -> dict[Database, set[str]]:
        """The schemas in which the logs read or write."""
        last = self._moment.date() if self._moment else None
        days: list[Condition] = [Between("day", first, last)] if first or last else []
        read = self._store.totals("reads", ["asset"], {}, [*days, Among("column", [None])])["asset"]
        runs = self._store.totals("runs", ["target", "shape_id"], {}, days)
        of_histories = self._store.table("lake_tables")["asset"].combine_chunks()  # whose commits are runs with no log
        written = runs.filter(pc.field("shape_id").is_valid() | ~pc.field("target").isin(of_histories))["target"]
        logged: dict[Database, set[str]] = defaultdict(set)
        for names in (read, written):
            for name in pc.unique(pc.replace_substring_regex(names, r'\.[^."]*$', ".*")).to_pylist():
                logged[self.of(name)].update(() if self.is_built_in(name) else AssetName.parse(name).parts[-2:-1])
        return logged

    def left_out(self, database: Database, first: date | None, last: date | None) -> str | None:
        """What the logs of some days leave out: `fast statements`, `reads`, `reads and writes`, or the like."""
        rows = [row for row in self._logs_of(database) if (first or date.min) <= row["day"] <= (last or date.max)]
        rows = [row for row in rows if row["logged_as"]]
        seen, exports = {row["logged_as"] for row in rows}, self.exports_of(database)
        settings = json.loads(exports[-1]["settings"] or "{}") if exports else {}
        if seen and len({_logs_all(each) for each in _by_role(settings)}) > 1:
            return "the statements of some roles"
        if not seen or "any" in seen:
            return None
        if _logs_all(settings) and exports[-1]["exported_at"].date() <= max(row["day"] for row in rows):
            return None
        if "fast" in seen and not _logs_some_fast(settings):
            return None
        return "reads" if "write" in seen else "reads and writes" if seen == {"definition"} else "fast statements"

    def _outages(self, database: Database, first: date | None, last: date | None) -> list[Outage]:
        """The times between two days for which the logs that could reach a database seem to be lost."""
        hours: dict[date, int] = defaultdict(int)
        for row in self._logs_of(database):
            hours[row["day"]] |= row["hours"]
        return outages(hours, first, min(last or date.max, end_of_logs(self._store, self._moment).date()))

    def _logs_of(self, database: Database) -> list[Row]:
        return [row for place, rows in self._logging.items() if place.reaches(database) for row in rows if row["day"]]

    @cached_property
    def _logging(self) -> dict[Database, list[Row]]:
        by_place = defaultdict(list)
        for row in self._store.table("logging").to_pylist():
            by_place[Database(DIALECTS[row["dialect"]].engine, row["system"] or "", row["catalog"] or "")].append(row)
        return by_place


def _only(values: set[str]) -> str:
    return min(values) if len(values) == 1 else ""


def _by_role(settings: dict[str, str]) -> list[dict[str, str]]:
    """The server's settings, and then those of each role that has its own, as in `log_statement for etl`."""
    own: dict[str, dict[str, str]] = defaultdict(dict)
    for key, value in settings.items():
        name, _, role = key.partition(" for ")
        own[role][name] = value
    return [settings | each for each in own.values()]


def _number(settings: dict[str, str], name: str) -> float:
    """A setting without its unit; -1 if it is not given."""
    try:
        return float(settings.get(name, "").rstrip("msinhd "))
    except ValueError:
        return -1


def _is_on(settings: dict[str, str], name: str) -> bool:
    return settings.get(name, "").lower() in ("on", "1", "all")


def _logs_all(settings: dict[str, str]) -> bool:
    """Whether a server's settings have it log every statement."""
    has_no_threshold = 0 in (_number(settings, "log_min_duration_statement"), _number(settings, "long_query_time"))
    is_timed = has_no_threshold and not _logs_some_fast(settings)
    classes = set(re.split(r"[,\s]+", settings.get("pgaudit.log", "").lower()))
    is_audited = ("all" in classes and "-read" not in classes) or {"read", "write"} <= classes
    return is_timed or is_audited or _is_on(settings, "log_statement") or _is_on(settings, "general_log")


def _logs_some_fast(settings: dict[str, str]) -> bool:
    """Whether a server's settings have it log some fast statements and not others, as a log alone cannot show."""
    threshold, long = _number(settings, "log_min_duration_statement"), _number(settings, "long_query_time")
    samples = _number(settings, "log_min_duration_sample") >= 0 or _number(settings, "log_transaction_sample_rate") > 0
    return (
        (samples and threshold != 0)
        or 0 < threshold < 1000 * FAST_SECONDS
        or 0 < long < FAST_SECONDS
        or (long > 0 and _is_on(settings, "log_queries_not_using_indexes"))
        or _number(settings, "log_slow_rate_limit") > 1
        or _number(settings, "min_examined_row_limit") > 0
    )
