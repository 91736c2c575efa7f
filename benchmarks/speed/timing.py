"""What a command costs."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:,.0f} s ({self.cpu:,.0f} CPU-s)"


def mine_command(logs: Path, store: Path) -> list[str]:
    return [sys.executable, "-m", "lineage_miner", "mine", str(logs), "--store", str(store)]


def timed(command: list[str]) -> tuple[Cost, str]:
    """With what it printed."""
    start, before = time.monotonic(), _busy_seconds()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Cost(time.monotonic() - start, _busy_seconds() - before), output


def _busy_seconds() -> float:
    """Of the whole machine, by Linux's count: nobody waits for Spark's Python workers, so no parent is told theirs."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")
