"""The two ways to start a run: on a session of its own, or on the cluster's."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lineage_miner.config import Config, LocalSpark, is_local
from lineage_miner.core.secret_key import find_key
from lineage_miner.mining.ingest.collected import collected
from lineage_miner.mining.ingest.discover import Survey, survey, with_store
from lineage_miner.mining.spark.failures import plain_errors
from lineage_miner.mining.spark.scratch import LOCAL_DIRS, local_dirs, make_private
from lineage_miner.mining.summary import Progress, Summary
from lineage_miner.sources.files import local_path
from lineage_miner.store.lock import sole_writer
from lineage_miner.store.reader import StoreReader, no_store

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SMALL_BYTES = 8_000_000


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
    """A lock that keeps other runs out, where the store is a folder on this machine."""
    folder = local_path(store) if store and is_local(store) else None
    return sole_writer(folder) if folder and (folder.exists() or not must_exist) else nullcontext()


@contextmanager
def own_session(
    store: str, settings: LocalSpark, progress: Progress, *, verbose: bool = False, is_small: bool = True
) -> Iterator[SparkSession]:
    """A Spark on this machine for a run that writes to a store."""
    from lineage_miner.mining.spark.session import local_session  # only now, so that bad input is refused at once

    with (
        local_session(settings, progress, verbose=verbose, is_small=is_small) as spark,
        plain_errors(store, local_dirs(str(settings.settings.get(LOCAL_DIRS, "")))),
    ):
        yield spark


@contextmanager
def cluster_session(store: str) -> Iterator[SparkSession]:
    """The session that a job finds, for a run that writes to a store."""
    from pyspark.sql import SparkSession

    from lineage_miner.store.delta_tables import runs_here

    with locked(store, must_exist=True):
        began, spark = time.time(), SparkSession.builder.getOrCreate()
        scratch = local_dirs(spark.conf.get(LOCAL_DIRS, "")) if runs_here(spark) else []
        make_private(scratch, began)
        with plain_errors(store, scratch):
            yield spark


def mine_locally(config: Config, progress: Progress, *, verbose: bool = False) -> Summary:
    config = with_store(config)
    with (
        locked(store := config.store or "", must_exist=False),
        collected(config, partial(StoreReader, store), progress) as config,
    ):
        found = survey(config)
        with own_session(store, config.spark, progress, verbose=verbose, is_small=_is_small(config, found)) as spark:
            from lineage_miner.mining.pipeline import mine

            return mine(spark, found, progress)


def revise_locally(
    config: Config, revise: Callable[[SparkSession, Config], Summary], progress: Progress, *, verbose: bool = False
) -> Summary:
    """Run any other command that writes to a store."""
    config = with_store(config)
    find_key()  # so that a bad one is refused before Spark starts
    if is_local(store := config.store or "") and not Path(store, "versions").is_dir():
        raise no_store(store)
    with (
        locked(store, must_exist=True),
        own_session(store, config.spark, progress, verbose=verbose, is_small=_is_small(config, None)) as spark,
    ):
        return revise(spark, config)


def mine_on_cluster(config: Config, progress: Progress) -> Summary:
    store = with_store(config, on_cluster=True).store or ""
    with collected(config, partial(_read_on_cluster, store), progress, on_cluster=True) as config:
        found = survey(config, on_cluster=True)
        from lineage_miner.mining.pipeline import mine

        with cluster_session(store) as spark:
            return mine(spark, found, progress)


def _read_on_cluster(store: str) -> StoreReader:
    """A store as the cluster's session reads it, which alone may have its credentials."""
    from lineage_miner.store.delta_tables import location_of
    from lineage_miner.store.spark_reader import SessionTables

    with cluster_session(store) as spark:
        return StoreReader(location := location_of(spark, store), tables=SessionTables(spark, location))


def revise_on_cluster(config: Config, revise: Callable[[SparkSession, Config], Summary]) -> Summary:
    config = with_store(config, on_cluster=True)
    with cluster_session(config.store or "") as spark:
        return revise(spark, config)
