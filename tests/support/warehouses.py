"""Stores from SQL, with no Spark: `explain` gives each statement's edges and reads, and the test says when it ran."""

import json
from datetime import timedelta

from stores import moment, publish

from lineage_miner import Lineage, explain
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import content_id
from lineage_miner.core.secret_key import find_key
from lineage_miner.explanation import effects_of, replayed
from lineage_miner.parse.digests import digested
from lineage_miner.parse.ir import encode
from lineage_miner.parse.sql.text.shape import shape

LAST_DAY = 20


def at(day, hour=2):
    return moment("2026-03-01T00:00") + timedelta(days=day - 1, hours=hour)


class Warehouse:
    """Its logs run from 1 to 20 March. Tables are `p.s.NAME`."""

    def __init__(self, dialect="snowflake", **tables):
        self.dialect = dialect
        self.columns = {f"p.s.{name}": columns.split() for name, columns in tables.items()}
        names = "edges column_edges runs reads shapes gaps statements job_changes descriptions designed_edges digests"
        self.rows = {table: [] for table in names.split()}
        self.rows["schemas"] = [
            {"asset": asset, "columns": columns, "began_by": "export", "known": "definition"}
            for asset, columns in self.columns.items()
        ]
        self.unlogged = set()

    def _replay(self, how, sql):
        return how([sql], self.dialect, "p", "s", self.columns)

    def shape(self, sql):
        text = shape(sql, DIALECTS[self.dialect])
        effects = encode(effects_of(sql, DIALECTS[self.dialect])).decode()
        row = {"shape_id": content_id(text.encode()), "dialect": self.dialect, "text": text, "effects": effects}
        self.rows["shapes"].append(row)
        return content_id(text.encode())

    def runs(self, sql, job=None, days=range(1, LAST_DAY + 1), hour=2, ended=None, facts=lambda day: None):
        """A statement that writes on some days. `ended` says why its edges end when its next run would have come."""
        found, shape_id, days = self._replay(explain, sql), self.shape(sql), list(days)
        hours = hour if callable(hour) else lambda day: hour
        target, action = found.edges[0]["target"], "add" if sql.startswith(("insert", "merge")) else "replace"
        run = {"job": job or target, "shape_id": shape_id}
        times = {"valid_from": at(days[0], hours(days[0])), "last_seen": at(days[-1], hours(days[-1]))}
        times |= {"valid_to": at(days[-1] + 1, hours(days[-1])), "ended_by": ended} if ended else {}
        times |= {} if "view" in sql else {"dormant_from": times["last_seen"] + timedelta(3.5)}
        for edge in found.edges:
            kept = edge if edge["source_column"] else {end: edge[end] for end in ("source", "target")}
            self.rows["column_edges" if edge["source_column"] else "edges"].append(kept | run | times)
        digests = digested(sql, DIALECTS[self.dialect], find_key()).digests
        sources = sorted({edge["source"] for edge in found.edges} - {target})
        for day in days:
            told = {"facts": facts(day) and json.dumps(facts(day)), "statement_id": f"{target}-{day}"}
            self.rows["runs"].append(run | told | {"at": at(day, hours(day)), "target": target, "sources": sources})
            self.rows["runs"][-1]["action"] = action
            ran = {"at": at(day, hours(day)), "statement_id": told["statement_id"], "shape_id": shape_id}
            self.rows["digests"].append(ran | {"digests": digests})
        if target not in self.columns and "/" not in target:
            self.columns[target] = list(self._replay(replayed, sql)[0].changes[0][1].columns)
            kind = "view" if "view" in sql else "table"
            self.rows["schemas"].append({"asset": target, "columns": self.columns[target], "type": kind})
            self.rows["schemas"][-1]["valid_from"] = times["valid_from"]
        if "/" in target:
            self.rows["schemas"].append({"asset": target, "columns": ["*"], "type": "location"})
        self._read(found, run["job"], shape_id, [at(day, hours(day)) for day in days])
        return self

    def writes(self, table, sql, job=None, days=(LAST_DAY,), action="add"):
        """A statement that leaves a run and no edge, as an UPDATE or rows typed in do."""
        run = {"target": f"p.s.{table}", "job": job or f"p.s.{table}", "action": action, "shape_id": self.shape(sql)}
        self.rows["runs"] += [run | {"at": at(day, 1)} for day in days]
        return self

    def nightly(self, sql, job, until_hour, ending="dropped"):
        """A statement whose table is gone again at a later hour of each day."""
        for day in range(1, LAST_DAY + 1):
            known = {table: len(self.rows[table]) for table in ("edges", "column_edges")}
            self.runs(sql, job, [day])
            for edge in (edge for table, count in known.items() for edge in self.rows[table][count:]):
                edge |= {"valid_to": at(day, until_hour), "ended_by": ending}
        return self

    def renames(self, table, old, new, day):
        [before] = (row for row in self.rows["schemas"] if row["asset"] == f"p.s.{table}")
        columns = self.columns[f"p.s.{table}"] = [new if name == old else name for name in before["columns"]]
        self.rows["schemas"].append(before | {"columns": columns, "began_by": "alter", "valid_from": at(day)})
        before["valid_to"] = at(day)
        return self

    def reads(self, sql, consumer, days=(LAST_DAY,), **more):
        found = self._replay(explain, sql)
        self._read(found, consumer, self.shape(sql), [at(day, 9) for day in days], **more)
        return self

    def _read(self, found, consumer, shape_id, times, **more):
        for read in found.reads:
            row = read | {"consumer": consumer, "shape_id": None if read["column"] else shape_id} | more
            self.rows["reads"] += (row | {"first_seen": time, "last_seen": time} for time in times)

    def fails(self, sql, day, hour=2, **more):
        failure = {"at": at(day, hour), "outcome": "failed", "shape_id": self.shape(sql)}
        self.rows["statements"].append(failure | more)
        return self

    def gap(self, sql, reason, day=10, statements=1, detail=""):
        shape_id = sql and self.shape(sql)
        self.rows["gaps"].append(
            {"day": at(day).date(), "reason": reason, "shape_id": shape_id, "statements": statements, "detail": detail}
        )
        return self

    def declares(self, name, kind=None, owner=None, source=None, column=None, **more):
        since = {"valid_from": at(1, 0)}
        self.rows["descriptions"].append({"asset": name, "column": column, "type": kind, "owner": owner} | since | more)
        if source:
            self.rows["designed_edges"].append({"source": source, "target": name, "method": "declared"} | since)
        return self

    def open(self, folder):
        coverage = [
            {"day": at(day).date(), "status": "no_logs" if day in self.unlogged else "used", "statements": 100}
            | {"dialect": self.dialect}
            for day in range(1, LAST_DAY + 1)
        ]
        assets = {row["asset"]: "table" for row in self.rows["reads"]}
        assets |= {row["asset"]: row.get("type", "table") for row in self.rows["schemas"]}
        seen = {(row["asset"], row["column"]) for row in self.rows["reads"] if row["column"] not in (None, "*")}
        self.rows["columns"] = [{"asset": asset, "column": column} for asset, column in sorted(seen)]
        tables = {table: rows for table, rows in self.rows.items() if rows} | {"coverage": coverage}
        tables["assets"] = [{"asset": name, "type": kind, "first_seen": at(1, 0)} for name, kind in assets.items()]
        if DIALECTS[self.dialect].enforces_foreign_keys:  # only an export shows that no other key is there
            export = {"dialect": self.dialect, "system": self.dialect, "catalog": "p", "exported_at": at(LAST_DAY, 12)}
            tables["catalog_exports"] = [export]
        logs = {"logs_from": at(1, 0), "logs_until": at(LAST_DAY, 12), "statements": 2000}
        return Lineage.open(publish(folder, logs, names=False, **tables))


def tangle():
    """`src` feeds `top` through the diamond of `left_` and `right_`; `top` and `loop` feed each other; `old` ended."""
    return (
        Warehouse(src="id amount status email spare", other="id rate")
        .runs("create or replace table left_ as select id, amount * 2 as amount from src where status = 'ok'", "l")
        .runs("create or replace table right_ as select id, email from src", "r")
        .runs(
            "create or replace table top as select l.id, l.amount, r.email from left_ l left join right_ r using (id)",
            "t",
            hour=3,
        )
        .runs("create or replace table loop as select id, amount from top", "lo", hour=4)
        .runs("insert into top (amount) select amount from loop", "back", hour=5)
        .runs("create or replace table old as select id, amount from src", "o", range(1, 10), ended="rebuilt")
        .runs("create or replace table old as select id, rate as amount from other", "o", range(10, 21))
        .reads("select amount from top", "board", tool="tableau")
        .reads("select email from top", "mailer")
        .reads("select amount from old", "archive")
        .declares("p.s.top", owner="sales@example.com")
        .declares("models.price", "model", "science@example.com", "p.s.loop")
    )


def names(frame):
    """What each row is about: a consumer, a column or a table."""
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return [
        row.get("consumer") or ".".join(filter(None, (row["asset"].removeprefix("p.s."), row["column"])))
        for row in rows
    ]
