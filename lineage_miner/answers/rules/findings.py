"""What judging a rule comes to."""

from __future__ import annotations

from typing import NamedTuple

from lineage_miner.graph.walk import Row


class Finding(NamedTuple):
    asset: str
    problem: str
    path: list[str]
    is_sure: bool = True


class Judged(NamedTuple):
    findings: list[Finding]
    gaps: list[Row]
