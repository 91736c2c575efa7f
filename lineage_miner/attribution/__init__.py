"""Tells apart the workloads behind an account: statement -> labels when it is read, labels -> consumer at any time."""

from lineage_miner.attribution.labels import Labeller, with_engine_ids
from lineage_miner.attribution.precedence import UNKNOWN, Identity, former_name, identify
from lineage_miner.attribution.rules import Match, Rule

__all__ = ["UNKNOWN", "Identity", "Labeller", "Match", "Rule", "former_name", "identify", "with_engine_ids"]
