"""Hashes that name their algorithm, and that any language can work out again."""

from __future__ import annotations

import hashlib
import json

from lineage_miner.model import STAR


def hashed(value: object) -> dict[str, str]:
    """Of its JSON with sorted keys, no blanks, and all but ASCII escaped.

    >>> hashed(["id", "amount"])["value"] == hashlib.sha256(b'["id","amount"]').hexdigest()
    True
    """
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return {"algorithm": "sha256", "value": hashlib.sha256(text.encode()).hexdigest()}


def schema_hash(columns: list[str]) -> dict[str, str] | None:
    """Of the names in their order, since the store holds no types. None unless all of them are known."""
    return hashed(columns) if columns and STAR not in columns else None
