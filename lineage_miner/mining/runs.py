"""The two ways to start a run: on a session of its own, or on the cluster's."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lineage_miner.config import Config, is_local
from lineage_miner.errors import InputError, SetupError
from lineage_miner.mining.summary import Summary
from lineage_miner.mining.survey import Survey, survey
from lineage_miner.sources.files import local_path
from lineage_miner.store.folder import sole_writer

_SMALL_BYTES = 20_000_000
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


def _is_small(found: Survey) -> bool:
    if any(files is None or not all(files.values()) for _, files in found.sources) or not is_local(found.store):
        return False
    paths = [Path(path) for _, files in found.sources for paths in (files or {}).values() for path in paths]
    files = [file for path in (*paths, Path(found.store, "statements")) for file in (path, *path.rglob("*"))]
    return sum(file.stat().st_size for file in files if file.is_file()) < _SMALL_BYTES


def mine_locally(config: Config, progress: Callable[[str], None], *, verbose: bool = False) -> Summary:
    found = survey(config)
    # Only now, so that bad input is refused at once.
    from lineage_miner.mining.local import local_session
    from lineage_miner.mining.pipeline import mine

    with ExitStack() as stack:
        if is_local(found.store):
            stack.enter_context(sole_writer(local_path(found.store)))
        spark = stack.enter_context(local_session(config.spark, progress, verbose=verbose, is_small=_is_small(found)))
        with _plain_errors():
            return mine(spark, found, progress)


def mine_on_cluster(config: Config, progress: Callable[[str], None]) -> Summary:
    found = survey(config, on_cluster=True)
    from pyspark.sql import SparkSession

    from lineage_miner.mining.pipeline import mine

    with _plain_errors():
        return mine(SparkSession.builder.getOrCreate(), found, progress)
