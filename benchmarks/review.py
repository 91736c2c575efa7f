"""How long `impact` takes for the manifest of a large dbt project, as a command and with no JVM.

python -m benchmarks.review [MODELS]
"""

from __future__ import annotations

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from lineage_miner.config import Source
from lineage_miner.core.secret_key import KEY_VARIABLE, find_key
from lineage_miner.declared.lineage import declared_lineage_in
from lineage_miner.store.schemas import arrow_schema
from lineage_miner.store.tables import ALL_TABLES
from tests.support.stores import START, full_row, publish

MODELS, LAYERS, TESTS_OF_A_MODEL = 5_000, 5, 2
COLUMNS = [f"measure_{number}" for number in range(20)]
BRANCH = "and a.day > (select max(day) from {this})"
EDITS: dict[str, tuple[range, str, str]] = {
    "nothing": (range(0), "", ""),
    "a column dropped in the first layer": (range(1), "a.measure_3 + b.measure_3 as measure_3,", ""),
    "a filter in the first layer": (range(1), "<> 'void'", "<> 'test'"),
    "an expression in 100 models": (range(0, MODELS, MODELS // 100), "a.measure_3 +", "a.measure_3 -"),
}


def parents_of(number: int, models: int) -> list[int]:
    """Two models of the layer before; or for the first layer, two sources, whose numbers are below 0."""
    size = models // LAYERS
    start = (number // size - 1) * size
    return random.Random(number).sample(range(start, start + size), 2)


def name_of(number: int) -> str:
    return f"model.shop.m{number}" if number >= 0 else f"source.shop.raw.t{-number}"


def table_of(number: int, schema: str = "mart") -> str:
    return f"shop.{schema}.m{number}" if number >= 0 else f"shop.raw.t{-number}"


def model(number: int, models: int, schema: str, edit: tuple[range, str, str]) -> dict[str, Any]:
    """A join of 22 columns. One in five is incremental, and one in four has a variable."""
    parents, is_incremental = parents_of(number, models), number % 5 == 4
    items = "\n".join(f"        a.{column} + b.{column} as {column}," for column in COLUMNS)
    text = (
        "with a as (select * from {0}),\nb as (select * from {1}),\nfinal as (\n    select\n"
        f"{items}\n        a.id,\n        a.day\n    from a left join b on b.id = a.id\n"
        "    where a.id <> 'void' and a.measure_0 > {least} {branch}\n)\nselect * from final"
    )
    text = text.replace(*edit[1:]) if number in edit[0] else text
    refs = (f"{{{{ ref('m{each}') }}}}" if each >= 0 else f"{{{{ source('raw', 't{-each}') }}}}" for each in parents)
    branch = "{% if is_incremental() %}" + BRANCH.format(this="{{ this }}") + "{% endif %}"
    shown = BRANCH.format(this=table_of(number, schema)) * (is_incremental and schema == "mart")
    least = "0" if number % 4 else "{{ var('least') }}"
    return {
        "resource_type": "model", "name": f"m{number}", "database": "shop", "schema": schema,
        "relation_name": table_of(number, schema), "depends_on": {"nodes": [*map(name_of, parents)]},
        "config": {"materialized": "incremental", "on_schema_change": "sync_all_columns"} if is_incremental else {},
        "raw_code": text.format(*refs, least=least, branch=branch * is_incremental),
        "compiled_code": text.format(*(table_of(each, schema) for each in parents), least=0, branch=shown),
        "columns": {column: {"name": column, "description": f"What {column} is. " * 5} for column in COLUMNS},
    }  # fmt: skip


def manifest(file: Path, models: int, schema: str, edit: tuple[range, str, str]) -> Path:
    nodes = {name_of(number): model(number, models, schema, edit) for number in range(models)}
    nodes |= {
        f"test.shop.not_null_m{number}_{column}": {
            "resource_type": "test", "raw_code": "{{ test_not_null(**_dbt_generic_test_kwargs) }}",
            "compiled_code": f"select {column} from {table_of(number, schema)} where {column} is null",
            "depends_on": {"nodes": [name_of(number)]}, "config": {"materialized": "test"},
        }
        for number in range(models)
        for column in COLUMNS[:TESTS_OF_A_MODEL]
    }  # fmt: skip
    source = {"resource_type": "source", "database": "shop", "schema": "raw"}
    sources = {
        name_of(number): source | {"name": f"t{-number}", "relation_name": table_of(number)}
        for number in range(-(models // LAYERS), 0)
    }
    version = "https://schemas.getdbt.com/dbt/manifest/v12.json"
    metadata = {"dbt_schema_version": version, "project_name": "shop", "adapter_type": "postgres"}
    file.write_text(json.dumps({"metadata": metadata, "nodes": nodes, "sources": sources}))
    return file


def store(folder: Path, production: Path, models: int) -> str:
    """What mining gives for the manifest, for a run of each model, and for a reader of each in the last layer."""
    [mined] = declared_lineage_in([str(production)], Source(str(production)), find_key())

    def rows(table: str) -> list[Mapping[str, Any]]:
        return [row._asdict() | {"origin": mined.origin, "valid_from": START} for row in getattr(mined, table)]

    of_an_edge = ("source", "target", "job"), ("source_column", "target_column", "kind", "how", "expression")
    designed = rows("designed_edges")
    tables = [*range(-(models // LAYERS), models)]
    filled = dict(
        edges=[{key: row[key] for key in of_an_edge[0]} for row in designed if not row["source_column"]],
        column_edges=[
            {key: row[key] for keys in of_an_edge for key in keys} for row in designed if row["source_column"]
        ],
        runs=[{"job": name_of(number), "target": table_of(number)} for number in range(models)],
        consumers=[{"consumer": f"dashboard_{each}", "asset": table_of(each)} for each in tables[-models // LAYERS :]],
        coverage=[{"dialect": "postgres"}],
        schemas=[
            {"asset": table_of(each), "columns": [*COLUMNS, "id", "day"], "known": "definition"} for each in tables
        ],
        reads=[
            {"consumer": f"dashboard_{number}", "asset": table_of(number), "column": column}
            for number in tables[-models // LAYERS :]
            for column in (None, *COLUMNS[:5])
        ],
        **{table: rows(table) for table in ("designed_edges", "descriptions", "dbt_nodes")},
    )
    return publish(folder / "store", **{table: in_arrow(table, own) for table, own in filled.items()})


def in_arrow(table: str, rows: list[Any]) -> Any:
    defaults = full_row(table, **rows[0])
    return pa.Table.from_pylist([defaults | row for row in rows], arrow_schema(ALL_TABLES[table]))


def main(models: int) -> None:
    os.environ[KEY_VARIABLE] = "a key for the benchmark"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        production = manifest(folder / "production.json", models, "mart", EDITS["nothing"])
        location = store(folder, production, models)
        print(f"{models:,} models and {models * TESTS_OF_A_MODEL:,} tests, {production.stat().st_size / 1e6:.0f} MB")
        for name, edit in EDITS.items():
            proposed = manifest(folder / "ci.json", models, "pr_7", edit)
            for against, options in (("the store", []), ("--base", ["--base", str(production)])):
                command = [
                    sys.executable,
                    "-m",
                    "lineage_miner",
                    "impact",
                    str(proposed),
                    "--store",
                    location,
                    *options,
                ]
                started, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
                # With no PATH and no JAVA_HOME, no JVM could start.
                environment = os.environ | {"PATH": "", "JAVA_HOME": ""}
                done = subprocess.run([*command, "--format", "json"], capture_output=True, env=environment)
                seconds, cpu = time.monotonic() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
                answer = json.loads(done.stdout or sys.exit(done.stderr.decode()))
                found = f"{answer['verdict']}, {len(answer['affected']):,} rows"
                print(f"{name}, against {against}: {seconds:.1f} s, {cpu:.1f} s of CPU; {found}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else MODELS)
