"""What the scripts in jobs/ run under spark-submit."""

from __future__ import annotations

import argparse
from pathlib import Path

from lineage_miner.cli.console import guarded, progress
from lineage_miner.config import load_config
from lineage_miner.mining.runs import mine_on_cluster
from lineage_miner.reports.summary import summary_text


def mine_lineage() -> None:
    parser = argparse.ArgumentParser(description="Mine query logs on this Spark session and publish a version.")
    parser.add_argument("--conf", type=Path, required=True, metavar="FILE", help="settings in YAML")
    file = parser.parse_args().conf

    def run() -> None:
        config = load_config(file)
        with progress() as report:
            summary = mine_on_cluster(config, report)
        print(summary_text(summary, config.store or ""))

    guarded(run)
