"""What declarations say of each asset: its owner, its labels and its targets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date, timedelta
from typing import Any

from lineage_miner.audit.declarations import Asset, Declarations
from lineage_miner.model import STAR, sensitive_labels
from lineage_miner.naming.patterns import AssetNames, is_literal, matches


class DeclaredAssets:
    def __init__(self, names: AssetNames, declarations: Declarations) -> None:
        self.names = names
        self._entries: dict[str, list[Asset]] = defaultdict(list)
        for entry in sorted((*declarations.described, *declarations.assets), key=_precision)[::-1]:
            for asset in self.names.find(entry.name):
                self._entries[asset].append(entry)

    def _said(self, asset: str, key: str) -> Any:
        """By the most precise entry that says anything of it."""
        values = (getattr(entry, key) for entry in self._entries.get(asset, ()))
        return next((value for value in values if value not in (None, ())), None)

    def owner(self, asset: str) -> str | None:
        owner: str | None = self._said(asset, "owner")
        return owner

    def replacement(self, asset: str) -> str | None:
        replacement: str | None = self._said(asset, "replacement")
        return replacement

    def deprecated_from(self, asset: str) -> date | None:
        said = self._said(asset, "deprecated")
        return date.min if said is True else said or None

    def permits(self, asset: str, role: str) -> bool:
        roles = self._said(asset, "roles")
        return not roles or matches(roles, role)

    def sensitivity(self, asset: str, columns: Collection[str] = ()) -> list[str]:
        """What is sensitive about reading these columns of it, as in `email (pii)`."""
        labels = {asset: self._said(asset, "sensitivity")}
        for entry in self._entries.get(asset, ()):
            for pattern, label in entry.columns.items():
                for column in columns:
                    if column == STAR or matches([pattern], column):
                        labels.setdefault(pattern if column == STAR else column, label)
        return [f"{name} ({label})" for name, label in sorted(labels.items()) if sensitive_labels(label)]

    def fresh_within(self, asset: str) -> timedelta | None:
        target: timedelta | None = self._said(asset, "fresh_within")
        return target

    def labels(self) -> Iterator[tuple[str, str | None, str]]:
        """Each asset's label; and with a pattern over its columns, theirs. The most precise comes first."""
        for asset, entries in self._entries.items():
            if label := self._said(asset, "sensitivity"):
                yield asset, None, label
            yield from ((asset, pattern, label) for entry in entries for pattern, label in entry.columns.items())


def _precision(entry: Asset) -> tuple[bool, int]:
    return is_literal(entry.name), 0 if is_literal(entry.name) else len(entry.name)
