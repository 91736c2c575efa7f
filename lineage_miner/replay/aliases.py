"""Two names for one asset, such as a path and the table stored there.

An alias holds for all time, also before the log shows it. So a new one sends derivation back to the name's first use.
"""

from __future__ import annotations

from msgspec.structs import replace

from lineage_miner.effects.actions import Alias, Effects
from lineage_miner.effects.dotted import parts_of
from lineage_miner.effects.locations import dataset_at
from lineage_miner.effects.queries import Name
from lineage_miner.naming.rules import AssetRules
from lineage_miner.naming.systems import Systems, in_system
from lineage_miner.replay.catalog import BEGINNING, Entry, Key


def key_of(name: Name) -> Key:
    """For a location, or a table that is named in full."""
    if name.space == "location":
        return Key(None, None, dataset_at(name.parts[0]))
    *catalog, schema, table = (None, *name.parts)
    return Key(".".join(filter(None, catalog)) or None, schema, table or "")


def key_called(asset: str) -> Key:
    """The reverse of `Key.asset`.

    >>> key_called('mysql:shop."a.b"')[:3], key_called("s3://b/a.csv").name
    (('mysql:', 'shop', 'a.b'), 's3://b/a.csv')
    """
    if "/" in asset:
        return Key(None, None, asset)
    parts = parts_of(asset, quotes='"')
    system, mark, schema = parts[0].partition(":")
    parts = [system + mark, schema, parts[1]] if mark and len(parts) == 2 else parts
    return key_of(Name(tuple(parts))) if len(parts) > 1 else Key(None, None, parts[0])


def named_by_rule(key: Key, rules: AssetRules) -> Key:
    asset = key.name if name_of(key).space == "location" else key.asset
    meant = rules.meant_by(asset) if rules.rename and not key.is_routine else asset
    return key if meant == asset else key_called(meant)


def name_of(key: Key) -> Name:
    parts = tuple(part for part in key[:3] if isinstance(part, str))
    return Name(parts, "location" if key.schema is None and "/" in key.name else "table")


def alias_entries(effects: Effects, system: str = "") -> list[Entry]:
    return [
        Entry(
            key_of(alias.name),
            BEGINNING,
            None,
            same_as=key_of(alias.means),
            outlives=alias.outlives,
            system=alias.means.system or system,
        )
        for alias in effects
        if isinstance(alias, Alias)
    ]


def in_its_system(alias: Entry, systems: Systems) -> Entry:
    def named(key: Key) -> Key:
        return key._replace(catalog=in_system(key.catalog, alias.system, systems.prefixes)) if key.schema else key

    return replace(alias, key=named(alias.key), same_as=named(alias.same_as), system="") if alias.same_as else alias
