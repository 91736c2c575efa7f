"""What a run did with every record that it read."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Summary:
    version: int
    files: int
    records: int
    """Always `used`, plus all that is set aside, plus all gaps."""
    used: int
    set_aside: dict[str, int]
    gaps: dict[str, int]
    new_shapes: int
    seconds: dict[str, float]
