"""From a log to a store that answers questions, with no Spark."""

from datetime import date, datetime, timedelta, timezone

import passes
import pyarrow as pa
import stores
from histories import START, Logged
from recorded_cases import applications

from lineage_miner import Lineage
from lineage_miner.attribution.labels import Labeller
from lineage_miner.core.dialects import DIALECTS, SPARK_PLAN
from lineage_miner.core.model import DAY, HOUR, HOWS, content_id
from lineage_miner.core.secret_key import find_key
from lineage_miner.engine.shape_traits import STATEMENT_KINDS
from lineage_miner.parse.digests import computes_rows, digests_of
from lineage_miner.parse.sql.text.shape import shape
from lineage_miner.sources.records import Record
from lineage_miner.sources.spark.events import records_in
from lineage_miner.store.schemas import arrow_schema
from lineage_miner.store.tables import ALL_TABLES

TABLES = {"edges": "EdgeRow", "column_edges": "ColumnEdgeRow", "runs": "RunRow"}
TABLES |= {"schemas": "SchemaRow", "job_changes": "JobChangeRow", "gaps": "GapRow"}
ONLY_OF_PLANS = {"dependencies": "DependencyRow", "unknown_calls": "UnknownCallRow"}


class Mined(passes.Store):
    def __init__(self, dialect, log, stated=None, outcome="succeeded"):
        super().__init__(dialect)
        self.stated, self.outcome = stated or {}, outcome
        is_shaped = dialect == SPARK_PLAN.name
        self.whole = log if is_shaped else [each._replace(text=shape(each.text, DIALECTS[dialect])) for each in log]
        self.mine(self.whole)
        self.raw, self.key_at = {each.id: each.text for each in log}, lambda at: find_key()

    def statements(self, start, sessions):
        return (row | self.stated.get(row["id"], {}) for row in super().statements(start, sessions))

    def edges(self, table="EdgeRow"):
        return {(short(row.source), short(row.target)) for row in self.tables[table] if row.valid_to is None}

    def reads(self):
        sets = {row.set_id: row.members for row in self.read_sets}
        return {(short(it.asset), it.column) for row in self.tables["Reading"] for it in sets[row.set_id]}

    def gaps(self):
        return {row.detail for row in self.tables["GapRow"] if row.reason not in ("unknown_schema", "unqualified_name")}

    def day_by_day(self):
        again = type(self)(self.dialect, [], self.stated, self.outcome)
        for day in sorted({each.at // DAY for each in self.whole}):
            again.mine([each for each in self.whole if each.at // DAY == day])
        return again

    def opened(self, folder):
        return Lineage.open(stores.publish(folder, self.span(), **self.published()))

    def span(self):
        return {"logs_until": _time(max(each.at for each in self.whole))}

    def published(self):
        texts = {each.text: passes.shape(each.text, self.dialect) for each in self.whole if each.text}
        shapes = [
            {"shape_id": id_, "text": text, "effects": effects, "dialect": self.dialect, "names": traits.names}
            | {"role": STATEMENT_KINDS.index(traits.kind), "defines_routine": traits.defines_routine}
            for text, (id_, effects, traits) in texts.items()
        ]
        counts = [{"day": _day(day)} for day in {each.at // DAY for each in self.whole}]
        tables = {"shapes": shapes, "coverage": counts, "digests": list(self._digests())}
        return tables | {name: _arrow(name, self.tables[kind]) for name, kind in TABLES.items()}

    def _digests(self):
        dialect = DIALECTS[self.dialect]
        for row in self.statements(None, {}):
            if row["outcome"] in ("succeeded", "started") and computes_rows(row["text"], dialect):
                given = self.raw[row["id"]], row["text"], dialect, self.key_at(row["at"]), row.get("literals")
                own = {name: row[name] for name in ("statement_id", "order", "shape_id", "connection")}
                yield own | {"at": _time(row["at"]), "digests": digests_of(*given)}


class MinedPlans(Mined):
    """Its store also has reads, statements and coverage, so that it answers every question."""

    def span(self):
        return super().span() | {"logs_from": _time(min(each.at for each in self.whole))}

    def published(self):
        tables = super().published() | {name: _arrow(name, self.tables[kind]) for name, kind in ONLY_OF_PLANS.items()}
        tables["coverage"] = _arrow("coverage", self.tables["StatementCount"])
        fields = set(ALL_TABLES["statements"]._fields) - {"at"}
        tables["statements"] = [
            {name: row[name] for name in fields & row.keys()} | {"at": _time(row["at"])}
            for row in self.statements(None, {})
        ]
        return tables | {"reads": list(self._daily_reads())}

    def _daily_reads(self):
        sets = {row.set_id: row.members for row in self.read_sets}
        for reading in self.tables["Reading"]:
            row = {name: value for name, value in reading._asdict().items() if name != "set_id"}
            row |= {
                "day": _day(reading.day),
                "first_seen": _time(row["first_seen"]),
                "last_seen": _time(row["last_seen"]),
            }
            for it in sets[reading.set_id]:
                uses = sorted(how for bit, how in enumerate(HOWS) if it.column and it.uses >> bit & 1)
                own = {"asset": it.asset, "via": it.via, "column": it.column, "uses": uses, "fields": it.fields}
                own |= {"statements": reading.statements * it.is_most_direct}
                yield row | own | ({"shape_id": None, "statement_id": None, "people": []} if it.column else {})


def _arrow(table, rows):
    return pa.Table.from_pylist([row._asdict() for row in rows], arrow_schema(ALL_TABLES[table]))


def _time(at):
    return datetime.fromtimestamp(0, timezone.utc) + timedelta(microseconds=at)


def _day(number):
    return date(1970, 1, 1) + timedelta(number)


def short(asset):
    return asset if "/" in asset else ".".join(asset.split(".")[-2:])


def mined_records(records):
    found = [record for record in records if record.text]
    log = [Logged(str(n), r.at, content_id(f"{r.connection}".encode()), r.text) for n, r in enumerate(found)]
    stated = {
        str(n): {"catalog": r.catalog, "schema": r.schema, "account": r.account, "outcome": r.outcome.value}
        for n, r in enumerate(found)
    }
    return Mined(found[0].dialect, log, stated)


def mined_nights(*nights):
    """Event logs, as bytes or as records. Each argument is one log or a list of them, a day after the last."""
    log, stated = [], {}
    for night, logs in enumerate(nights):
        read = (records_in([each]) if isinstance(each, bytes) else [each] for each in _listed(logs))
        records = [record for each in read for record in each if isinstance(record, Record)]
        shift = START + night * DAY + 2 * HOUR - min(record.at for record in records if record.at is not None)
        for record in (record for record in records if record.at is not None):
            id_, session = f"{night}:{record.id}", content_id(f"{night} {record.connection}".encode())
            log.append(Logged(id_, record.at + shift, session, record.text))
            labels, person = Labeller().read("", record.tag, record.dialect)
            stated[id_] = {name: getattr(record, name) for name in ("account", "client", "method", "facts", "line")}
            stated[id_] |= {"literals": record.literals}
            stated[id_] |= {"schema": None, "outcome": record.outcome.value, "labels": labels, "person": person}
            stated[id_] |= {"order": record.sequence or 0} | ({} if record.text else {"shape_id": None})
            stated[id_] |= (
                {"gap_reason": record.gap.reason.value, "gap_detail": record.gap.detail} if record.gap else {}
            )
    return MinedPlans(SPARK_PLAN.name, log, stated)


def _listed(logs):
    return [logs] if isinstance(logs, bytes) else logs


def mined_case(case):
    """A recorded case, with each of its applications on a night of its own."""
    return mined_nights(*applications(case))
