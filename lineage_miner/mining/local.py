"""A Spark session on this machine: quick to start, and quiet."""

from __future__ import annotations

import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pyspark
from pyspark.sql import SparkSession

from lineage_miner.config import LocalSpark
from lineage_miner.errors import SetupError

MIN_JAVA = 17
JARS_VARIABLE = "LINEAGE_MINER_JARS"
MIRROR_VARIABLE = "LINEAGE_MINER_MAVEN"
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
"""A small run is over before the optimising compiler pays back the core that it takes."""
_HEAP = "-XX:+UseParallelGC -XX:InitialRAMPercentage=10"
"""A heap that starts small is collected again and again while it grows."""
_LATE_OPTIMISING = (
    "-XX:Tier4InvocationThreshold=200000 -XX:Tier4MinInvocationThreshold=24000 -XX:Tier4CompileThreshold=600000 "
    "-XX:Tier4BackEdgeThreshold=800000 -XX:Tier3InvocationThreshold=1000 -XX:Tier3CompileThreshold=6000"
)
"""In a large one, it pays back only on the code that runs for every row, and not on Spark's planner."""
SMALL_RUN = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.files.minPartitionNum": "1",
    "spark.sql.leafNodeDefaultParallelism": "1",
    "spark.sql.shuffle.partitions": "1",
}
"""Nor do better plans, or more tasks."""
_INSTALL_JAVA = f"Install Java {MIN_JAVA} or later (Debian: apt install default-jre-headless), or set JAVA_HOME to it."
_IVY_SETTINGS = """<ivysettings><settings defaultResolver="maven"/>
<resolvers><ibiblio name="maven" m2compatible="true" {root}/></resolvers></ivysettings>"""
_IVY_MODULE = """<ivy-module version="2.0"><info organisation="lineage-miner" module="jars"/><dependencies>
<dependency org="{}" name="{}" rev="{}" conf="default->default"/><exclude org="(?!{groups}).*" matcher="regexp"/>
</dependencies></ivy-module>"""
_DELTAS_OWN = ("io.delta", "io.unitycatalog")
"""All else that it needs, Spark has."""


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if java is None:
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise SetupError(f"Mining runs on Spark, which needs Java, and there is none {where}. {_INSTALL_JAVA}")
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    found = re.search(r'version "(?:1\.)?(\d+)', answer)
    if found is None or int(found[1]) < MIN_JAVA:
        raise SetupError(f"{java} {f'is Java {found[1]}' if found else 'does not run'}. {_INSTALL_JAVA}")
    return java


def _jars_in(places: list[str]) -> list[Path]:
    paths = [Path(place).expanduser().absolute() for place in places]
    if missing := [path for path in paths if not path.exists()]:
        raise SetupError(f"{missing[0]}: no such jar or folder. Check `spark.jars` and {JARS_VARIABLE}.")
    return [jar for path in paths for jar in (sorted(path.glob("*.jar")) if path.is_dir() else [path])]


def delta_artifact(spark: str, delta: str) -> str:
    """Maven's name for Delta.

    >>> delta_artifact("3.5.7", "3.3.2"), delta_artifact("4.0.1", "4.0.1"), delta_artifact("4.2.0", "4.4.1")
    ('delta-spark_2.12', 'delta-spark_2.13', 'delta-spark_4.2_2.13')
    """
    if delta.startswith("3."):
        return "delta-spark_2.12"
    return "delta-spark_2.13" if delta.startswith("4.0.") else f"delta-spark_{'.'.join(spark.split('.')[:2])}_2.13"


def jars(settings: LocalSpark, progress: Callable[[str], None]) -> list[Path]:
    """The user's jars, with Delta's unless they are among them."""
    find_java()
    own = _jars_in([*settings.jars, *filter(None, os.environ.get(JARS_VARIABLE, "").split(os.pathsep))])
    if any("delta-spark" in jar.name for jar in own):
        return own
    artifact = delta_artifact(version("pyspark"), version("delta-spark"))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lineage-miner")
    folder = cache / f"{artifact}-{version('delta-spark')}"
    if not any(folder.glob("*.jar")):
        progress("Fetching Delta's jars (once)")
        _fetch_delta(artifact, folder)
    return own + sorted(folder.glob("*.jar"))


def _fetch_delta(artifact: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        found = from_maven(f"io.delta:{artifact}:{version('delta-spark')}", _DELTAS_OWN, Path(scratch))
        folder.mkdir(exist_ok=True)
        # The main jar goes last, since its presence means that all are there.
        for jar in sorted(found, key=lambda jar: "delta-spark" in jar.name):
            jar.replace(folder / jar.name)


def from_maven(coordinates: str, groups: tuple[str, ...], folder: Path) -> list[Path]:
    """A jar, and those of some groups that it needs. Left to Spark, Ivy would ask Maven again at every start."""
    mirror, settings, module = os.environ.get(MIRROR_VARIABLE), folder / "settings.xml", folder / "ivy.xml"
    module.write_text(_IVY_MODULE.format(*coordinates.split(":"), groups="|".join(groups)))
    settings.write_text(_IVY_SETTINGS.format(root=f"root={quoteattr(mirror)}" if mirror else ""))
    [ivy] = Path(pyspark.__file__).parent.glob("jars/ivy-*.jar")
    command = [find_java(), "-jar", str(ivy), "-settings", str(settings), "-cache", f"{folder}/cache"]
    command += ["-confs", "default", "-ivy", str(module), "-types", "jar"]
    command += ["-retrieve", f"{folder}/[organisation]_[artifact]-[revision].[ext]"]
    if subprocess.run(command, capture_output=True, check=False).returncode:
        raise SetupError(
            f"The jars of {coordinates} and of what it needs could not be fetched from {mirror or 'Maven Central'}. "
            f"Name a mirror in {MIRROR_VARIABLE}, or put the jars in a folder and name it in {JARS_VARIABLE} or "
            "under `spark.jars`."
        )
    return sorted(folder.glob("*.jar"))


def session_settings(settings: LocalSpark, class_path: list[Path], scratch: Path, is_small: bool) -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return {
        "spark.master": f"local[{cores}]",
        "spark.app.name": "lineage-miner",
        "spark.driver.memory": settings.driver_memory,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, class_path)),
        "spark.driver.extraJavaOptions": f"{_HEAP} {QUICK_START if is_small else _LATE_OPTIMISING}",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(cores),
        "spark.sql.files.minPartitionNum": str(3 * cores),  # or the cores wait for one task that is left over
        "spark.sql.legacy.parquet.nanosAsLong": "true",  # pandas writes nanoseconds
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",  # as a job, listing costs a task a file
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(cores),
        # Or every row is sorted by its day before it is written, though a task mostly has one or two.
        "spark.sql.optimizer.plannedWrite.enabled": "false",
        "spark.sql.maxConcurrentOutputFileWriters": "4",
        "spark.sql.objectHashAggregate.sortBased.fallbackThreshold": "100000",  # Spark's own is 128 groups
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        # Or Spark compiles Delta's encoders anew for nearly every commit.
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.codegen.cache.maxEntries": "2000",
        **(SMALL_RUN if is_small else {}),
        **{key: str(value).lower() if isinstance(value, bool) else value for key, value in settings.settings.items()},
    }


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """A JVM started meanwhile keeps writing there, and so do its workers."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with log.open("ab") as file:
        for stream in saved:
            os.dup2(file.fileno(), stream)
    try:
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


@contextmanager
def local_session(
    settings: LocalSpark,
    progress: Callable[[str], None] = lambda stage: None,
    *,
    verbose: bool = False,
    is_small: bool = True,
) -> Iterator[SparkSession]:
    class_path = jars(settings, progress)
    progress("Starting Spark")
    os.environ["PYSPARK_PYTHON"] = sys.executable  # the workers need this environment, activated or not
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with tempfile.TemporaryDirectory(prefix="lineage-miner-") as scratch:
        builder = SparkSession.builder.config(map=dict(session_settings(settings, class_path, Path(scratch), is_small)))
        log = Path(scratch, "spark.log")
        try:
            with nullcontext() if verbose else _output_to(log):
                spark = builder.getOrCreate()
        except Exception as error:
            said = log.read_text(errors="replace").strip().splitlines()[:3] if log.exists() else []
            raise SetupError(f"Spark did not start: {' '.join(said) or error}") from error
        for name in () if verbose else ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "py4j"):
            logging.getLogger(name).disabled = True
        try:
            yield spark
        finally:
            spark.stop()
