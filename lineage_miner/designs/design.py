"""The rows that one file of code or declarations gives the store."""

from __future__ import annotations

from dataclasses import dataclass, field

from lineage_miner.store.design_rows import DescriptionRow, DesignedEdgeRow, DesignGapRow


@dataclass
class Design:
    file: str
    origin: str
    """A later design of the same origin takes its place."""
    made_at: str = ""
    designed_edges: list[DesignedEdgeRow] = field(default_factory=list)
    descriptions: list[DescriptionRow] = field(default_factory=list)
    design_gaps: list[DesignGapRow] = field(default_factory=list)
