"""The passes of mining, with plain lists for Spark."""

import json
import random
from collections import Counter, defaultdict
from functools import cache

from histories import batches
from msgspec.structs import replace

from lineage_miner.assets.rules import Naming
from lineage_miner.core.dialects import DIALECTS, SPARK_PLAN
from lineage_miner.core.model import DAY, content_id
from lineage_miner.engine.definitions import alias_versions
from lineage_miner.engine.intervals import FINAL_AFTER
from lineage_miner.engine.shape_traits import traits_of
from lineage_miner.mining.derive.counts import ReplayRow
from lineage_miner.mining.derive.edges import IntervalRow, component_names, interval_rows
from lineage_miner.mining.derive.partitioning import LONGEST_SILENCE_DAYS
from lineage_miner.mining.derive.replay import replay_rows
from lineage_miner.mining.derive.schemas import EXTERNAL_EVIDENCE, UNSURE_DIALECTS, SchemaPassRow, schema_history_rows
from lineage_miner.mining.spark.arrow_udf import DayRange
from lineage_miner.parse.ir import decode, encode
from lineage_miner.parse.plans import analysis as plans
from lineage_miner.parse.sql import analysis as sql
from lineage_miner.store.state import StoreState, checkpoint_days


@cache
def shape(text, dialect):
    effects = (plans if dialect == SPARK_PLAN.name else sql).analyse(text, DIALECTS[dialect]) if text else ()
    return content_id(text.encode()), encode(effects).decode(), traits_of(effects)


def by_type(rows):
    found = defaultdict(list)
    for row in rows:
        [value] = filter(None, row)
        found[type(value).__name__].append(value)
    return found


def row_of(kind, *sources):
    fields = {key: value for source in sources for key, value in source.items()}
    return kind._make(fields.get(name) for name in kind._fields)


class Store:
    """What `passes.py` does."""

    naming, outcome = Naming(), "succeeded"

    def __init__(self, dialect):
        self.dialect, self.state, self.log, self.tables, self.resumed = dialect, StoreState(), {}, defaultdict(list), 0
        self.exports, self.read_sets = {}, []

    def export(self, at, *statements, **fields):
        """Mine a catalog export of the schema `s`. Like a dump, it has only DDL."""
        is_later = any(earlier < at for earlier in self.exports)
        self.exports[at] = statements, fields
        self.derive(self.state.start_for(at // DAY if is_later else None))
        return self

    def exported(self, start):
        lookups = defaultdict(list)
        for at, (statements, fields) in self.exports.items():
            if (is_first := at == min(self.exports)) or at >= (start or 0) * DAY:
                shapes = [shape(text, self.dialect)[:2] for text in statements]
                row = {"system": self.dialect, "dialect": self.dialect, "at": at, "schemas": ["s"]} | fields
                row |= {"objects": [id_ for id_, _ in shapes], "is_first": is_first}
                lookups["export"].append((None, json.dumps(row)))
                lookups["object"] += [(id_, json.dumps({"schema": "s", "shape_id": id_})) for id_, _ in shapes]
                lookups["shape"] += shapes
        return lookups

    def mine(self, piece):
        if new := [logged for logged in piece if logged.id not in self.log]:
            self.log |= {logged.id: logged for logged in new}
            self.derive(self.state.start_for(min(logged.at for logged in new) // DAY))
        return self

    def saved(self, start, kind, days_back=1):
        rows = [row for row in self.tables["CheckpointRow"] if start and row.kind == kind]
        return sorted(row for row in rows if start - days_back < row.day <= start)

    def statements(self, start, sessions):
        seen = {int(name): (row.day - 1, 0) for name, row in sessions.items()}
        for logged in sorted(self.log.values(), key=lambda logged: logged.at):
            if start is None or logged.at >= start * DAY:
                day, generation = seen.get(logged.session, (logged.at // DAY, 0))
                seen[logged.session] = (
                    logged.at // DAY,
                    (generation := generation + (logged.at // DAY - day > LONGEST_SILENCE_DAYS)),
                )
                labels = logged.job and json.dumps({"dbt.node": logged.job})
                same = {"partition": 0, "order": 0, "outcome": self.outcome, "schema": "s", "file": "", "line": 0}
                own = {
                    "statement_id": logged.id,
                    "connection": logged.session,
                    "generation": generation,
                    "labels": labels,
                }
                identified = {"dialect": self.dialect, "shape_id": shape(logged.text, self.dialect)[0]}
                yield logged._asdict() | same | own | identified | {"session_end": 2**62}

    def derive(self, start):
        self.resumed += start is not None
        sessions = {row.name: row for row in self.saved(start, "connection", LONGEST_SILENCE_DAYS)}
        rows = list(self.statements(start, sessions))
        days = [day for day in checkpoint_days(list({row["at"] // DAY for row in rows}), 2**62) if day > (start or 0)]
        self.state = replace(self.state, checkpoints=(*(d for d in self.state.checkpoints if d <= (start or 0)), *days))
        day_range = DayRange(start, days, None if start or not rows else rows[0]["at"])
        traits = {row["id"]: shape(row["text"], self.dialect)[2] for row in rows}
        known = {
            "shape": [shape(row["text"], self.dialect)[:2] for row in rows],
            "connection": [(int(name), row.json) for name, row in sessions.items()],
        }
        place = {"schema": "s", "dialect": self.dialect}
        spelled = [place | {"parts": p, "day": row["at"] // DAY} for row in rows for p in traits[row["id"]].spelled]
        effects = [decode(shape(text, self.dialect)[1]) for text in sorted({each.text for each in self.log.values()})]
        aliases = {
            encode([it]).decode() for each in effects for it in alias_versions(each, DIALECTS[self.dialect].engine)
        }
        before = {
            "spelled": [(None, json.dumps(name)) for name in spelled],
            "entries": [(None, entry) for entry in (*sorted(aliases), *(r.json for r in self.saved(start, "entries")))],
            "dependencies": [(None, row.json) for row in self.saved(start, "dependencies")],
            **self.exported(start),
        }
        before["shape"] = known["shape"] + before.get("shape", [])
        changes = [row_of(SchemaPassRow, row) for row in rows if traits[row["id"]].kind not in ("read", "write")]
        last_uses = {
            (row["shape_id"], day): row_of(SchemaPassRow, row, {"at": (day + 1) * DAY - 1, "used_at": row["at"]})
            for row in rows
            for day in [row["at"] // DAY]
            if self.dialect in UNSURE_DIALECTS and traits[row["id"]].kind != "schema"
        }
        changes = iter(sorted([*changes, *last_uses.values()], key=lambda row: row.at))
        schema_history = by_type(schema_history_rows(day_range, self.naming, known | before, changes))

        facts = {
            "entries": [(None, f.json) for f in schema_history["SchemaLookup"]],
            "view": [(None, *v) for v in schema_history["ViewJson"]],
        }
        partitions = sorted((row_of(ReplayRow, row) for row in rows), key=lambda row: row.at)
        replayed = by_type(replay_rows((), self.naming, known | facts, iter(partitions)))

        self.read_sets += replayed["ReadSet"]
        component = dict(component_names(iter(replayed["ComponentEdge"])))
        steps = [{"target": row.name, "saved": row.json} for row in self.saved(start, "target")]
        steps += [
            step._asdict() for step in sorted(replayed["Step"] + schema_history["Step"], key=lambda step: step[1:4])
        ]
        steps = [
            row_of(IntervalRow, step, {"component": component.get(step["target"], step["target"])}) for step in steps
        ]
        in_components = iter(sorted(steps, key=lambda step: step.component))
        folded = by_type(
            interval_rows(day_range, {"change": replayed["ChangeJson"] + schema_history["ChangeJson"]}, in_components)
        )
        self.replace(start, schema_history, replayed, folded)

    def replace(self, start, *passes):
        def edge_is_final(row):
            return row.valid_to is not None and row.valid_to < start * DAY - FINAL_AFTER

        stays = {
            "EdgeRow": edge_is_final,
            "ColumnEdgeRow": edge_is_final,
            "SchemaRow": lambda row: (
                row.valid_to and row.valid_to < start * DAY and row.began_by not in EXTERNAL_EVIDENCE
            ),
            "DependencyRow": lambda row: row.valid_to and row.valid_to < start * DAY,
            "JobChangeRow": lambda row: row.noticed_at < start * DAY,
            "CheckpointRow": lambda row: row.day <= start,
            "FinalState": lambda row: False,
            **dict.fromkeys(
                ("RunRow", "Reading", "GapRow", "UnknownCallRow", "StatementCount"), lambda row: row.day < start
            ),
        }
        for table, stay in stays.items():
            kept = [row for row in self.tables[table] if start and stay(row)]
            self.tables[table] = kept + [row for found in passes for row in found[table]]

    def contents(self):
        return {table: Counter(map(repr, rows)) for table, rows in self.tables.items() if table != "CheckpointRow"}

    def lineage(self, at):
        def holding(table):
            return [row for row in self.tables[table] if (row.valid_from or 0) <= at < (row.valid_to or 2**62)]

        edges = {(row.source[2:], None, row.target[2:], None) for row in holding("EdgeRow")}
        edges |= {(r.source[2:], r.source_column, r.target[2:], r.target_column) for r in holding("ColumnEdgeRow")}
        return edges, {row.asset[2:]: row.columns for row in holding("SchemaRow")}


def in_pieces(history, seed, dialect):
    store = Store(dialect)
    for piece in batches(history, random.Random(seed)):
        store.mine(piece)
    return store
