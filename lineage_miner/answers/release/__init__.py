"""Freezing what an asset was built from, and holding that against the store later."""

from lineage_miner.answers.release.freezing import freeze
from lineage_miner.answers.release.manifest import Manifest, read_manifest
from lineage_miner.answers.release.verifying import Finding, verify

__all__ = ["Finding", "Manifest", "freeze", "read_manifest", "verify"]
