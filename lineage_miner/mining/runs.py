"""The two ways to start a run: on a session of its own, or on the cluster's."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from lineage_miner.config import Config, is_local
from lineage_miner.errors import InputError, SetupError, StoreError
from lineage_miner.mining.stages import Progress
from lineage_miner.mining.summary import Summary
from lineage_miner.mining.survey import Survey, survey, with_store
from lineage_miner.sources.files import local_path
from lineage_miner.store.folder import sole_writer

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SMALL_BYTES = 8_000_000
_NO_DELTA = re.compile(
    r"DELTA_CONFIGURE_SPARK_SESSION|data source:? ['`]?delta|DeltaCatalog|DeltaSparkSessionExtension"
)
_UNREADABLE = re.compile(
    r"\[(?:FAILED_READ_FILE|TABLE_OR_VIEW_NOT_FOUND|PARQUET_TYPE_ILLEGAL|FAILED_JDBC|CANNOT_READ_FILE|CANNOT_MERGE"
    r"|DELTA_TABLE_NOT_FOUND)[\w.]*\][^\n]*|(?:SQLException|UnsupportedFileSystemException|ClassNotFoundException)[^\n]*"
)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """What Spark says when an input or the set-up is at fault, without the hundred lines around it."""
    try:
        yield
    except Exception as error:
        text = str(error)
        if _NO_DELTA.search(text.partition("\n\tat ")[0]):
            raise SetupError(
                "This Spark session has no Delta Lake. See docs/clusters.md for its jars and settings."
            ) from error
        if found := _UNREADABLE.search(text):
            remedy = " Name the JDBC driver's jar under `spark.jars`." if "suitable driver" in found[0] else ""
            cause = re.sub(r"jdbc:\S+", "the JDBC source", found[0])[:400]  # its URL may hold a password
            raise InputError(f"Spark cannot read an input: {cause}{remedy}") from error
        raise


def _is_small(config: Config, found: Survey | None) -> bool:
    """Whether there is little to read, and little in the store to go through again."""
    sources, store = found.sources if found else [], config.store or ""
    if any(files is None or not all(files.values()) for _, files, _ in sources) or not is_local(store):
        return False
    paths = [Path(path) for _, files, _ in sources for paths in (files or {}).values() for path in paths]
    days = sorted(Path(store, "statements").glob("day=*"))
    files = [file for path in (*paths, *(days[-3:] if found else days)) for file in (path, *path.rglob("*"))]
    return sum(file.stat().st_size for file in files if file.is_file()) < _SMALL_BYTES


def locked(store: str | None, *, must_exist: bool) -> AbstractContextManager[None]:
    """Keeps other runs out, where the store is a folder on this machine."""
    folder = local_path(store) if store and is_local(store) else None
    return sole_writer(folder) if folder and (folder.exists() or not must_exist) else nullcontext()


@contextmanager
def _own_session(config: Config, found: Survey | None, progress: Progress, verbose: bool) -> Iterator[SparkSession]:
    from lineage_miner.mining.local import local_session  # only now, so that bad input is refused at once

    with (
        local_session(config.spark, progress, verbose=verbose, is_small=_is_small(config, found)) as spark,
        _plain_errors(),
    ):
        yield spark


def mine_locally(config: Config, progress: Progress, *, verbose: bool = False) -> Summary:
    config = with_store(config)
    with locked(config.store, must_exist=False):
        found = survey(config)
        with _own_session(config, found, progress, verbose) as spark:
            from lineage_miner.mining.pipeline import mine

            return mine(spark, found, progress)


def revise_locally(
    config: Config, revise: Callable[[SparkSession, Config], Summary], progress: Progress, *, verbose: bool = False
) -> Summary:
    """Run any other command that writes to a store."""
    config = with_store(config)
    if is_local(store := config.store or "") and not Path(store, "versions").is_dir():
        raise StoreError(f"No store at {store}. Make one with: lineage-miner mine LOGS --store {store}")
    with locked(config.store, must_exist=True), _own_session(config, None, progress, verbose) as spark:
        return revise(spark, config)


@contextmanager
def _cluster_session(config: Config) -> Iterator[SparkSession]:
    from pyspark.sql import SparkSession

    with locked(config.store, must_exist=True), _plain_errors():
        yield SparkSession.builder.getOrCreate()


def mine_on_cluster(config: Config, progress: Progress) -> Summary:
    found = survey(config, on_cluster=True)
    from lineage_miner.mining.pipeline import mine

    with _cluster_session(config) as spark:
        return mine(spark, found, progress)


def revise_on_cluster(config: Config, revise: Callable[[SparkSession, Config], Summary]) -> Summary:
    with _cluster_session(config := with_store(config, on_cluster=True)) as spark:
        return revise(spark, config)
