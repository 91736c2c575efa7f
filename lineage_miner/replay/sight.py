"""What names mean to one connection at one moment: its own temporary tables first, then the lasting ones."""

from __future__ import annotations

from functools import lru_cache

from lineage_miner.dialects import Dialect
from lineage_miner.effects.actions import Create, Effects, Enter, Fetch, Write
from lineage_miner.effects.queries import Name
from lineage_miner.model import Gap, Link, Reason
from lineage_miner.replay.binding.writes import Bound
from lineage_miner.replay.catalog import TEMPORARY, Definition, Key, Resolved, is_temporary
from lineage_miner.replay.flows import sources_of
from lineage_miner.replay.namespace import Known, Namespace, resolve
from lineage_miner.replay.resolver import Resolver
from lineage_miner.replay.temporaries import Temporaries
from lineage_miner.replay.transactions import State

_VARIABLE = TEMPORARY + "@"


@lru_cache(maxsize=131_072)
def _own_asset(name: Name, namespace: Namespace, dialect: Dialect) -> str:
    if name.space == "variable":
        return _VARIABLE + name.parts[0]
    if name.space == "table" and (dialect.temporary_names_are_qualified or len(name.parts) > 1):
        return TEMPORARY + namespace.key(name, dialect).asset
    return TEMPORARY + name.parts[-1]


class Sight:
    def __init__(self, resolver: Resolver, state: State, dialect: Dialect) -> None:
        self._resolver = resolver
        self._state = state
        self._dialect = dialect
        self.timeline = resolver.timeline
        self.variables = Temporaries()  # no rollback touches these
        self.asked: list[tuple[Name, Namespace]] = []
        """The names that were looked up, and from where, since a caller last emptied this."""

    def could_be_hidden_by(self) -> frozenset[str]:
        """The temporary tables that would have changed the meaning of what was `asked`."""
        return frozenset(_own_asset(name, namespace, self._dialect) for name, namespace in self.asked)

    def own_asset(self, name: Name) -> str:
        """What a temporary table or a variable of this name would be called."""
        return _own_asset(name, self._state.namespace, self._dialect)

    def holder(self, asset: str) -> Temporaries:
        return self.variables if asset.startswith(_VARIABLE) else self._state.temporaries

    def is_own(self, name: Name) -> bool:
        return self.own_asset(name) in self._state.temporaries

    def known(self, name: str) -> Known:
        name = name.lower()
        return self.timeline.named(name, self._state.position) | self._state.uncommitted.get(name, {})

    def meaning(self, name: Name) -> Resolved:
        state = self._state
        self.asked.append((name, state.namespace))
        if state.temporaries or name.space in ("temporary", "variable"):
            asset = self.own_asset(name)
            if name.space != "routine" and (temporary := self.holder(asset).get(asset)):
                return temporary.resolved
            if name.space in ("temporary", "variable"):
                return Resolved(None, gap=Gap(Reason.UNKNOWN_TEMPORARY, name.parts[-1]))
        return self._resolver.resolve(name, state.namespace, state.position, self._dialect, state.uncommitted)

    def is_folded(self, name: Name) -> bool:
        """Whether a rule makes it one of many tables or paths that go by one name."""
        return name.space in ("table", "location") and "*" in (self.meaning(name).asset or "")

    def definition(self, key: Key | None) -> Definition | None:
        return self.known(key.name).get(key) if key else None

    def home(self, key: Key) -> Namespace | None:
        """Where the names in a view or a procedure resolve, if not where its caller stands."""
        if not key.schema or not (self._dialect.views_resolve_in_own_schema or key.is_routine):
            return None
        if self._dialect.name == "tsql":
            return Namespace(key.catalog, ("dbo",), preferred=key.schema)
        return Namespace(key.catalog, (key.schema,)) if self._dialect.name in ("snowflake", "mysql") else None

    def routine(self, name: Name) -> tuple[Namespace | None, Effects | None]:
        found = self.meaning(name)
        if found.key is None or found.routine is None:
            return None, None
        if found.routine.schemas is None:
            return self.home(found.key), found.routine.body
        own = self._state.namespace.entering(Enter(schemas=found.routine.schemas), None, self._dialect)
        return own if own.schemas else None, found.routine.body

    def bind(self, effect: Fetch | Write | Create) -> Bound:
        variables = {asset[len(_VARIABLE) :]: held.resolved for asset, held in self.variables.items()}
        if isinstance(effect, Create) and effect.if_exists == "fail" and effect.temporary == "no":
            return self._resolver.bind(
                effect, lambda name: self._other_than(effect.target, name), variables, self._dialect
            )
        return self._resolver.bind(effect, self.meaning, variables, self._dialect)

    def _other_than(self, created: Name, name: Name) -> Resolved:
        """A table cannot feed its own creation, whatever else the log says of it."""
        resolved, key = self.meaning(name), self._state.namespace.key(created, self._dialect)
        if resolved.key != key:
            return resolved
        return resolve(name, self._state.namespace, self.known(key.name) | {key: None}, self._dialect)

    def lasting(self, links: frozenset[Link]) -> frozenset[Link]:
        if self.variables:
            links = self.variables.see_through(links)
        if self._state.temporaries:
            links = self._state.temporaries.see_through(links)
        if any(is_temporary(source) for source in sources_of(links)):  # a temporary view outlived its table
            return frozenset(link for link in links if not is_temporary(link.source))
        return links

    def to_drop(self, name: Name) -> Resolved:
        """A name's usual meaning, unless that would drop a table that was found down the path by hearsay."""
        found, first = self.meaning(name), self._state.namespace.key(name, self._dialect)
        definition = self.definition(found.key)
        is_hearsay = definition is not None and definition.evidence in ("spelled", "exported")
        if is_hearsay and found.key and found.key.schema in self._state.namespace.schemas[1:] and len(name.parts) == 1:
            return Resolved(None, gap=Gap(Reason.AMBIGUOUS_TABLE, f"{first.asset} or {found.asset}"))
        return found
