"""The command itself, on local Spark: a first run on a new store, and a rerun with nothing changed.

python benchmarks/inference/speed.py FOLDER [LAKES] [--once]

LAKES lakes of 150 tables go into one folder. They share their real roots, so families grow with their number.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from accuracy import SEEDS
from in_process import KEY
from lakes import make_lake, write_lake


def timed(*arguments):
    command, start = [sys.executable, "-m", "lineage_miner", *map(str, arguments), "--format", "json"], time.monotonic()
    printed = subprocess.run(command, env=os.environ | {"LINEAGE_MINER_KEY": KEY}, stdout=subprocess.PIPE, check=True)
    return time.monotonic() - start, json.loads(printed.stdout)


def written(folder, lakes):
    lake = Path(folder, f"lake-{lakes}")
    for seed in () if lake.exists() else SEEDS["lake"][:lakes]:
        write_lake(make_lake(seed), lake)
    return lake


def main(folder, lakes="1", once=False):
    lake, store = written(folder, int(lakes)), Path(folder, f"store-{lakes}")
    shutil.rmtree(store, ignore_errors=True)
    for run in ("first run", "rerun")[: 1 if once else 2]:
        seconds, outcome = timed("infer", lake, "--store", store)
        print(
            f"{run}: {seconds:.0f} s, load {os.getloadavg()[1]:.1f}. {outcome['note']} {outcome['seconds']}", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
