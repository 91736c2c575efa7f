"""What `collect lake+` takes for the histories of many tables, and then again with little that is new.

python -m benchmarks.histories [TABLES [COMMITS]]

One table of each format is written by its own library. The others have copies of its metadata, and no data files.
"""

from __future__ import annotations

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.lake_tables import delta_commit, iceberg_commit, iceberg_table

ONE_IN_ICEBERG = 5


def make(lake: Path, tables: int, commits: int) -> Path:
    """Make the lake, and return the folder of the Delta table that has its data."""
    delta, iceberg = lake / "s0.db" / "t0", iceberg_table(lake / "s1.db" / "t1")
    for _ in range(commits):
        delta_commit(delta)
        iceberg_commit(iceberg)
    for number in range(2, tables):
        first, part = ("s1.db/t1", "metadata") if number % ONE_IN_ICEBERG == 1 else ("s0.db/t0", "_delta_log")
        copy = lake / f"s{number % 20}.db" / f"t{number}" / part
        shutil.copytree(lake / first / part, copy, copy_function=os.link, ignore=shutil.ignore_patterns("*.avro"))
    return delta


def collect(label: str, lake: Path, output: Path) -> float:
    """Print the wall time and the command's own CPU time, which holds on a busy machine too."""
    start, before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "lineage_miner", "collect", f"lake+{lake}", "--output", str(output)]
    said = subprocess.run([*command, "--format", "csv"], check=True, capture_output=True, text=True).stdout
    wall, cpu = time.monotonic() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{label}: {wall:.1f} s ({cpu:.1f} CPU-s); found {' '.join(said.split()[1:])}")
    return wall


def main(tables: int = 1000, commits: int = 100) -> None:
    with tempfile.TemporaryDirectory() as folder:
        lake, output = Path(folder, "lake"), Path(folder, "exports")
        delta = make(lake, tables, commits)
        first = collect(f"{tables:,} tables of {commits} commits", lake, output)
        delta_commit(delta)
        print(f"That is {collect('Again, after one more commit', lake, output) / first:.0%} of the first time.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
