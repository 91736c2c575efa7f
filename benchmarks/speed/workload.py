"""A seeded Snowflake query history, and the edges that it should give.

Shapes follow Zipf's law, and each occurs at least once. Literals, IN lists and comments vary from run to run. A fifth
of the statements write. One pooled connection holds a third of all statements, temporary tables among them.
"""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

TABLES = 2_000
ACCOUNTS = 50
STATEMENTS_PER_SESSION = 40
STATEMENTS_PER_FILE = 250_000
COLUMNS = """amount quantity discount tax_rate list_price unit_cost weight_kg score_1 score_2 margin balance duration_s
clicks views refunds credit_limit fee_total points rating stock_level shipping_fee age_days visits budget""".split()
FIRST_DAY = datetime(2025, 6, 1, tzinfo=timezone.utc)

_FILTER = (
    "a.created_at >= '<day>' and a.region in (<regions>) and b.{2} > <number>\n"
    "  and a.status <> 'state <number>' and a.deleted_at is null and lower(b.sales_channel) not like '%%test%%'\n"
    "  and b.updated_at between dateadd(day, -30, '<day> 00:00:00') and current_timestamp()"
)
_QUERIES = (
    "select a.id, sum(a.{0} * b.{1}) as total_{n}, coalesce(a.{3}, b.{3}, 0) as {3}, coalesce(a.{4}, b.{4}, 0) as {4},"
    "\n  max(b.{5}) as {5}, round(avg(a.{6}), 2) as {6}\nfrom {left} a\njoin {right} b on b.parent_id = a.id\n"
    f"where {_FILTER}\ngroup by 1, 3, 4",
    "with recent as (\n  select a.id, a.{0}, b.{1}, a.{3}, b.{4}, a.{5}, b.{6} from {left} a\n"
    f"  left join {{right}} b on b.parent_id = a.id\n  where {_FILTER}\n)\n"
    "select id, {0} - {1} as total_{n}, {3}, {4}, case when {5} > 100 then {5} else 0 end as {5}, {6} from recent",
    'select a."ID", a.{0} / nullif(b.{1}, 0) as "TOTAL_{n}", a.{3}, b.{4},\n'
    "  sum(a.{5}) over (partition by a.region order by a.created_at) as {5}, b.{6}\n"
    f"from {{left}} a\njoin {{right}} b on b.parent_id = a.id\nwhere {_FILTER}\norder by 2 desc limit <number>",
)
_READ_COMMENTS = (
    '<sql>\n-- Looker Query Context \'{"user_id":<person>,"history_slug":"<run>","instance_slug":"5f1c9a0b7e"}\'',
    "-- Metabase:: userID: <person> queryType: MBQL queryHash: <run><run>\n<sql>",
    "<sql> /*application='shop',controller='report_<team>',traceparent='00-<run><run>-<run>-01'*/",
    "/* request <run> */ <sql>",
    "<sql>",
)
_WRITE_COMMENTS = (
    '<sql>\n/* {"app": "dbt", "dbt_version": "1.9.4", "node_id": "model.shop.model_<n>", "invocation_id": "<run>"} */',
    '/* {"dag_id": "load_<team>", "task_id": "model_<n>", "run_id": "scheduled__<run>"} */ <sql>',
    "<sql>",
)


class Template(NamedTuple):
    statements: list[str]
    """With `%(day)s` and the like for what varies."""
    account: int
    edges: set[tuple[str, str]]


def template(chance: random.Random, number: int) -> Template:
    """Four in five read. The rest insert, merge, rebuild a table, or go through a temporary one."""
    left, right = (f"prod.raw.table_{n}" for n in chance.sample(range(TABLES), 2))
    columns, target = chance.sample(COLUMNS, 7), f"prod.mart.model_{number}"
    query = chance.choice(_QUERIES).format(*columns, n=number, left=left, right=right)
    insert = f"insert into {target} (id, total, {', '.join(columns[3:])})"
    merge = f"merge into {target} t using ({query}) s on t.id = s.id when matched then update set total = s.total_"
    writes = (
        [f"{insert}\n{query}"],
        [f"{merge}{number}"],
        [f"create or replace table {target} as\n{query}"],
        [f"create or replace temp table work as\n{query}", f"{insert} select * from work"],
    )
    is_write, account = number % 5 == 4, chance.randrange(ACCOUNTS)
    text = chance.choice(_WRITE_COMMENTS if is_write else _READ_COMMENTS)
    text = text.replace("<n>", str(number)).replace("<team>", str(account))
    statements = [text.replace("<sql>", sql) for sql in (writes[number // 5 % 4] if is_write else [query])]
    for name in ("day", "regions", "number", "person", "run"):
        statements = [statement.replace(f"<{name}>", f"%({name})s") for statement in statements]
    return Template(statements, account, {(left, target), (right, target)} if is_write else set())


class Workload:
    def __init__(self, statements: int, shapes: int, seed: int = 1) -> None:
        self.statements, self._seed, self.templates = statements, seed, []
        chance, self.shapes = random.Random(seed), 0
        while self.shapes < shapes:
            self.templates.append(template(chance, len(self.templates)))
            self.shapes += len(self.templates[-1].statements)

    def __str__(self) -> str:
        return f"{self.statements:,} statements, {self.shapes:,} shapes"

    def edges(self) -> set[tuple[str, str]]:
        return {edge for each in self.templates for edge in each.edges}

    def _executions(self, chance: random.Random) -> list[Template]:
        chosen, room = list(self.templates), self.statements - self.shapes
        weights = list(accumulate(1 / rank for rank in range(1, len(chosen) + 1)))
        while room > 0:
            for each in chance.choices(self.templates, cum_weights=weights, k=room):
                if len(each.statements) <= room:
                    chosen.append(each)
                    room -= len(each.statements)
        chance.shuffle(chosen)
        return chosen

    def records(self, day: int = 0) -> Iterator[dict[str, Any]]:
        """One day's log, in time order."""
        chance, made, used = random.Random(f"{self._seed} {day}"), 0, [0] * ACCOUNTS
        regions = [f"'r{chance.randrange(99)}'" for _ in range(10_000)]
        start, step = FIRST_DAY + timedelta(day), timedelta(1) // (self.statements + 1)
        for each in self._executions(chance):
            first = chance.randrange(len(regions) - 20)
            values = {
                "day": f"2025-05-{chance.randint(10, 28)}",
                "regions": ", ".join(regions[first : first + chance.randint(1, 20)]),
                "number": chance.randrange(10**6),
                "person": chance.randrange(500),
                "run": f"{chance.getrandbits(64):016x}",
            }
            user, session = "POOL", 1
            if chance.random() >= 1 / 3:
                used[each.account] += 1
                nth = day * self.statements + used[each.account] // STATEMENTS_PER_SESSION
                user, session = f"SERVICE_{each.account}", 2 + nth * ACCOUNTS + each.account
            for text in each.statements:
                made += 1
                yield {
                    "QUERY_ID": f"01b{day:05x}-{chance.getrandbits(16):04x}-0000-0000-{made:012x}",
                    "QUERY_TEXT": text % values,
                    "DATABASE_NAME": "PROD",
                    "SCHEMA_NAME": "PUBLIC",
                    "SESSION_ID": session,
                    "USER_NAME": user,
                    "ROLE_NAME": "ANALYST",
                    "EXECUTION_STATUS": "SUCCESS",
                    "START_TIME": start + made * step,
                }

    def write(self, folder: Path, day: int = 0, container: str = "parquet") -> None:
        """As `parquet` or `jsonl` files, the way that a warehouse unloads a table."""
        folder.mkdir(parents=True, exist_ok=True)
        records, number = self.records(day), 0
        while rows := list(islice(records, STATEMENTS_PER_FILE)):
            file = folder / f"day_{day:03}_{(number := number + 1):03}.{container}"
            if container == "parquet":
                pq.write_table(pa.Table.from_pylist(rows), file, row_group_size=50_000)
            else:
                file.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
