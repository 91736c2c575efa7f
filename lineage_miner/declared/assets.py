"""What has been said of each asset: by `--declared` files, and by the dbt manifests and manual lineage in a store."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from lineage_miner.assets.matching import AssetNames, is_literal, matches
from lineage_miner.core.model import STAR, sensitive_labels

if TYPE_CHECKING:
    from lineage_miner.declared.declarations import Asset, Declarations  # which is slow to import

FROM_CATALOG = "catalog export"
"""The `file` of the descriptions that catalog exports give. All others take precedence."""


class Label(NamedTuple):
    asset: str
    column: str | None
    """None for the whole asset."""
    sensitivity: str
    is_pattern: bool = False
    """Whether the column is a pattern, and not a name as the logs spell it."""

    def on(self, columns: Collection[str]) -> list[str]:
        """What bears it when these columns are read: the asset, some of them, or its own column behind a `*`."""
        if self.column is None:
            return [self.asset]
        own = [name for name in columns if name == self.column or (self.is_pattern and matches([self.column], name))]
        column, dot, _ = self.column.partition(".")  # it may be a field of that one
        has_it = not own and bool(dot) and is_literal(column) and column.lower() in map(str.lower, columns)
        return own + [self.column] * (STAR in columns or has_it)


class DeclaredAssets:
    """The one source of owners and labels. The most precise declaration comes first, and what was mined last.

    `mined` are the valid rows of `descriptions`, a catalog's last. A mined label is never lifted by a declaration.
    """

    def __init__(
        self, names: AssetNames, declarations: Declarations | None, mined: Iterable[Mapping[str, Any]]
    ) -> None:
        self.names = names
        self._entries: dict[str, list[Asset]] = defaultdict(list)
        entries = (*declarations.described, *declarations.assets) if declarations else ()
        for entry in sorted(entries, key=_precision)[::-1]:
            for asset in names.find(entry.name):
                self._entries[asset].append(entry)
        self._mined: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
        for row in mined:
            self._mined[row["asset"]].append(row)

    def _declared(self, asset: str, key: str) -> Any:
        """The value in the most precise entry that has one."""
        values = (getattr(entry, key) for entry in self._entries.get(asset, ()))
        return next((value for value in values if value not in (None, ())), None)

    def _described(self, asset: str, key: str) -> str | None:
        return next((row[key] for row in self._mined.get(asset, ()) if row["column"] is None and row[key]), None)

    def owner(self, asset: str) -> str | None:
        return self._declared(asset, "owner") or self._described(asset, "owner")

    def stated_owner(self, asset: str) -> str | None:
        """The owner, if someone has named one. A catalog's is the role that made the table, which every table has."""
        owners = (
            row["owner"] for row in self._mined.get(asset, ()) if row["column"] is None and row["file"] != FROM_CATALOG
        )
        return self._declared(asset, "owner") or next(filter(None, owners), None)

    def type(self, asset: str) -> str | None:
        """A team's word for it, such as `model` or `dashboard`."""
        return self._described(asset, "type")

    def replacement(self, asset: str) -> str | None:
        replacement: str | None = self._declared(asset, "replacement")
        return replacement

    def deprecated_from(self, asset: str) -> date | None:
        said = self._declared(asset, "deprecated")
        return date.min if said is True else said or None

    def permits(self, asset: str, role: str) -> bool:
        roles = self._declared(asset, "roles")
        return not roles or matches(roles, role)

    def fresh_within(self, asset: str) -> timedelta | None:
        target: timedelta | None = self._declared(asset, "fresh_within")
        return target

    def labels(self) -> Iterator[Label]:
        """Every label on any asset or column."""
        return (label for asset in self._mined | self._entries for label in self._labels_of(asset))

    def _labels_of(self, asset: str) -> Iterator[Label]:
        if own := self._declared(asset, "sensitivity"):
            yield Label(asset, None, own)
        for entry in self._entries.get(asset, ()):
            yield from (Label(asset, pattern, label, is_pattern=True) for pattern, label in entry.columns.items())
        for row in self._mined.get(asset, ()):
            if row["sensitivity"]:
                yield Label(asset, row["column"], row["sensitivity"])

    def sensitivity(self, asset: str, columns: Collection[str] = ()) -> list[str]:
        """What is sensitive about reading these columns of an asset, as in `email (pii)`."""
        found: dict[str, str] = {}
        for label in self._labels_of(asset):
            for name in label.on(columns):
                is_lifted = name in found and not sensitive_labels(found[name])
                if name not in found or (is_lifted and not label.is_pattern):
                    found[name] = label.sensitivity
        return [f"{name} ({label})" for name, label in sorted(found.items()) if sensitive_labels(label)]


def _precision(entry: Asset) -> tuple[bool, int]:
    return is_literal(entry.name), 0 if is_literal(entry.name) else len(entry.name)
