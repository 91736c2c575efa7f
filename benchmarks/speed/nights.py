"""Mine the same day on top of 3 days and of 300, with the command line, and compare the costs."""

from __future__ import annotations

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from timing import mine_command
from workload import Workload

HISTORIES = (3, 300)
TONIGHT = max(HISTORIES)


def mine(logs: Path, store: Path) -> float:
    start = time.monotonic()
    subprocess.run(mine_command(logs, store), check=True, capture_output=True)
    return time.monotonic() - start


def prepare(folder: Path, days: int, workload: Workload) -> None:
    """A backfill and one night, and then tonight's log beside those that were mined."""
    for day in range(TONIGHT - days, TONIGHT + 1):
        if day >= TONIGHT - 1:
            mine(folder / "logs", folder / "store")
        workload.write(folder / "logs", day, "jsonl")


def tonight(folder: Path) -> float:
    shutil.rmtree(folder / "tonight", ignore_errors=True)
    return mine(folder / "logs", shutil.copytree(folder / "store", folder / "tonight"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--statements", type=int, default=3_000, help="a day")
    parser.add_argument("--shapes", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which the stores stay, for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {days: Path(arguments.keep or scratch, str(days)) for days in HISTORIES}
        for days, folder in folders.items():
            if not (folder / f"logs/day_{TONIGHT}_001.jsonl").exists():
                prepare(folder, days, Workload(arguments.statements, arguments.shapes))
        rounds = [[tonight(folder) for folder in folders.values()] for _ in range(arguments.repeats)]
    short, long = zip(*rounds, strict=True)
    for days, seconds in zip(HISTORIES, (short, long), strict=True):
        print(f"On top of {days} days: {', '.join(f'{each:.1f}' for each in seconds)} s")
    print(f"Ratio of the medians: {median(long) / median(short):.2f}")


if __name__ == "__main__":
    main()
