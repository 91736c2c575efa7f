"""What a connection may hold between two statements, and so which of its other statements depend on it."""

from __future__ import annotations

import re
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from lineage_miner.effects.actions import Alias, AlterColumn, Create, Drop, Effects, Empty, Fetch, Write, names_in
from lineage_miner.model import Gap
from lineage_miner.replay.catalog import TEMPORARY
from lineage_miner.replay.connection import Saved

_ONLY_ON_TABLES = (Fetch, Write, Empty, Create, Drop, AlterColumn, Alias, Gap)


class Residue(NamedTuple):
    temporaries: list[str]
    """The last parts of their names, in lower case. They bear only on statements that mention one."""
    is_broad: bool
    """Whether there is more, such as a transaction or a search path, which may bear on any statement."""


def left_by(effects: Effects) -> Residue:
    made = [effect for effect in effects if isinstance(effect, Create)]
    own = [each.target for each in made if each.temporary != "no" or each.target.space == "temporary"]
    has_variables = any(name.space == "variable" for name in names_in(effects))
    is_broad = has_variables or not all(isinstance(effect, _ONLY_ON_TABLES) for effect in effects)
    return Residue([name.parts[-1].lower() for name in own], is_broad)


def held_by(connection: str) -> Residue:
    """Of one that was saved."""
    saved = msgspec.json.decode(connection, type=Saved)
    assets = [asset.removeprefix(TEMPORARY).lower() for asset in saved.state.temporaries]
    names = [asset[start.end() :] for asset in assets for start in re.finditer("^|[.:]", asset)]
    has_more = replace(saved, state=replace(saved.state, temporaries={}), names=[]) != Saved()
    return Residue(names, has_more or any('"' in asset for asset in assets))
