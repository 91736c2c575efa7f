"""What the scripts in jobs/ run: the commands, on the session that they find."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path

import typer

from lineage_miner.cli import mine as upkeep
from lineage_miner.cli.audit import audit
from lineage_miner.cli.collect import collect_catalogs
from lineage_miner.cli.infer import infer
from lineage_miner.cli.mine import ON_CLUSTER, mine
from lineage_miner.cli.output import guarded
from lineage_miner.questions.audit.findings import Audit
from lineage_miner.store.reader import StoreReader


def _run(*commands: Callable[..., None], context: object = ON_CLUSTER) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
    for command in commands:
        app.command()(command)
    guarded(lambda: app(obj=context))


class _Nightly:
    """Reads and writes through the cluster's session, which alone may have the store's credentials."""

    def open(self, store: str, version: int | None) -> StoreReader:
        from pyspark.sql import SparkSession

        from lineage_miner.store.delta_tables import location_of
        from lineage_miner.store.spark_reader import SessionTables

        spark = SparkSession.builder.getOrCreate()
        self._store = store if ":/" in store else str(Path(store).expanduser().absolute())
        self._location = location_of(spark, self._store)
        reader = StoreReader(self._location, version, tables=SessionTables(spark, self._location))
        self._retention_days = reader.versions[-1]["retention_days"]
        return reader

    def record(self, result: Audit, name: str) -> None:
        from lineage_miner.mining.launch import cluster_session
        from lineage_miner.questions.audit.run import audit_row, finding_rows
        from lineage_miner.store.delta_tables import register
        from lineage_miner.store.findings import record
        from lineage_miner.store.lease import leased

        verdict = audit_row(result, name, datetime.now(timezone.utc))
        with cluster_session(self._location) as spark, leased(spark, self._location):
            record(spark, self._location, verdict, finding_rows(result, name), self._retention_days)
            register(spark, self._store, self._location)


def collect_catalog() -> None:
    _run(collect_catalogs)


def mine_lineage() -> None:
    _run(mine)


def infer_lineage() -> None:
    _run(infer)


def audit_consumers() -> None:
    """The `audit` command, which here also keeps its findings and its verdict in the store."""
    _run(audit, context=_Nightly())


def maintain_store() -> None:
    _run(*upkeep.COMMANDS)
