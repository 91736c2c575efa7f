"""Runs one session's statements in order. `explain` and both passes of mining use this and nothing else."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import filterfalse
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from lineage_miner.core.dialects import Dialect
from lineage_miner.core.model import (
    HOUR,
    Gap,
    Link,
    NotUnderstoodError,
    Outcome,
    Position,
    Read,
    Reason,
    SessionSigns,
)
from lineage_miner.engine.alterations import ROW_VARIABLES
from lineage_miner.engine.bodies import ARGUMENTS, Bodies, Body, BodyLineage, Running
from lineage_miner.engine.changes import sources_of
from lineage_miner.engine.definitions import (
    DEFAULT_PATH,
    TEMPORARY,
    Attachment,
    Definition,
    Key,
    Resolved,
    SchemaVersion,
    key_called,
)
from lineage_miner.engine.nested import Scope, Trace, Trial, outline
from lineage_miner.engine.recorder import Recorder
from lineage_miner.engine.requests import for_its_parts
from lineage_miner.engine.resolver import Namespace, Resolver, Stated, default_path_key
from lineage_miner.engine.schema_effects import Schemas
from lineage_miner.engine.session_catalog import SessionCatalog
from lineage_miner.engine.shape_traits import traits_of
from lineage_miner.engine.table_effects import Tables
from lineage_miner.engine.transactions import Result, SavedState, State, Statement, Temporaries, Temporary, Work
from lineage_miner.parse.ir import (
    Alias,
    AlterColumn,
    Attach,
    Create,
    DefaultPath,
    Define,
    Detach,
    Drop,
    DropSchema,
    DropShard,
    Effect,
    Effects,
    Empty,
    Enter,
    Fetch,
    Invoke,
    MoveSchema,
    Name,
    Nested,
    OverwriteMode,
    Rename,
    Transaction,
    Write,
    copied,
    names_in,
    on_one_shard,
    passed_as,
)

_MAX_NAMESAKES = 32
_SESSIONS_OVERLAP_WITHIN = HOUR

_FRAMES = 5_000  # enough for the deepest nesting that the shaper lets through

MAX_EFFECTS_PER_STATEMENT = 100_000
_WITH_TARGET = (Write, Create, Empty, Drop, Rename)
_NOT_A_LITERAL = Gap(Reason.DYNAMIC_SQL, "a statement that is put together as it runs")

_ONLY_ON_TABLES = (
    Fetch,
    Write,
    Empty,
    Create,
    Drop,
    AlterColumn,
    Attach,
    Detach,
    DropSchema,
    DropShard,
    MoveSchema,
    Alias,
    Gap,
)
_Ddl = Create | Empty | Drop | DropSchema | DropShard | MoveSchema | Rename | AlterColumn | Attach | Detach | Define


@contextmanager
def _in_its_session(
    held: Temporaries, signs: SessionSigns, named: Collection[str], made: Collection[str], at: int
) -> Iterator[None]:
    """Make the temporary tables that a statement names those of its own session, while it runs.

    Sessions are replayed as one where their log does not name them. A table is then marked with its session's socket or
    with the engine's id for it. One table of each name is in force, and the others are kept under longer keys.
    """
    before = {asset: held[asset] for asset in named if asset in held}
    marks = {signs.socket} if signs.socket else set(signs.ids or ())
    new = marks if signs.socket else marks.difference(*(table.marks for table in held.values()))
    is_told = bool(signs.socket) or signs.ids is not None
    for asset, table in before.items():
        if is_told and table.marks and marks.isdisjoint(table.marks):
            _put_aside(held, asset)
            if own := [key for key in _namesakes(held, asset) if marks.intersection(held[key].marks)]:
                held[asset] = held.pop(own[-1])
            elif not signs.socket and len(new) > len(made):  # a table that was made empty gets its id only now
                held[asset] = table._replace(links=frozenset(), marks=())
    yield
    for asset in named:
        earlier, others = before.get(asset), _namesakes(held, asset)
        if asset in made and asset in held:
            held[asset] = _or_earlier(held[asset]._replace(made_at=at), None if marks else earlier)
        elif earlier and not is_told and (others or earlier.resolved.gap):  # no log says whose is dropped or emptied
            now = held.get(asset, earlier)
            held[asset] = now._replace(links=now.links | earlier.links)
        if asset not in held and others:
            held[asset] = held.pop(others[-1])
        elif asset in held and new and not held[asset].marks:
            table = held[asset]
            held[asset] = table._replace(marks=tuple(sorted(new)), resolved=replace(table.resolved, gap=None))


def _namesakes(held: Temporaries, asset: str) -> list[str]:
    return [key for key, table in held.items() if table.resolved.asset == asset != key]


def _put_aside(held: Temporaries, asset: str) -> None:
    table = held.pop(asset)
    held[f"{asset} {table.marks[0]}"] = table
    for oldest in _namesakes(held, asset)[:-_MAX_NAMESAKES]:
        del held[oldest]


def _or_earlier(table: Temporary, earlier: Temporary | None) -> Temporary:
    """What a name may mean if another session may still have a table of that name, and nothing tells them apart."""
    if earlier is None or earlier.marks or table.made_at - earlier.made_at > _SESSIONS_OVERLAP_WITHIN:
        return table
    if table.links and table.links == earlier.links:
        return table
    doubt = Gap(Reason.AMBIGUOUS_SESSION, table.resolved.asset or "")
    return table._replace(resolved=replace(table.resolved, gap=doubt), links=table.links | earlier.links)


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Make room for deeply nested queries, which are bound by recursion."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)


class SavedSession(msgspec.Struct, omit_defaults=True):
    """A session's state between two statements."""

    state: SavedState = msgspec.field(default_factory=SavedState)
    stated: Stated | None = None
    variables: dict[str, Temporary] = {}
    prepared: list[tuple[Name, Effects]] = []
    names: list[str] = []
    """What a later statement may reach without naming it: through what is prepared, or through a temporary table."""


class Repeat(NamedTuple):
    """When another run of a statement, on any session, must come to the same result."""

    until: int
    stated: Stated
    namespace: Namespace
    names: frozenset[str]
    """No temporary table may have one of these."""


BLANK = msgspec.json.encode(SavedSession()).decode()
_DECODER = msgspec.json.Decoder(SavedSession)


def _leaves_no_state(effect: Effect) -> bool:
    if isinstance(effect, Create):
        return effect.temporary == "no" and effect.target.space == "table"
    return isinstance(effect, (Fetch, Write, Gap, Alias)) or (isinstance(effect, Empty) and not effect.cascade)


class Session:
    def __init__(self, resolver: Resolver, dialect: Dialect, name: str = "", saved: str = BLANK) -> None:
        self._dialect = dialect
        self._resolver = resolver
        self._name = name
        self._held: list[Result] = []
        self._trace: Trace | None = None
        self.repeat: Repeat | None = None
        """That of the statement last run, if it has one."""
        self._resume(SavedSession() if saved == BLANK else _DECODER.decode(saved))

    def _resume(self, saved: SavedSession, apart: State | None = None) -> None:
        self._is_apart, self._steps = apart is not None, 0
        self._state = apart or State(self._resolver.registry, self._dialect, saved.state)
        self._catalog = SessionCatalog(self._resolver, self._state, self._dialect)
        self._catalog.variables.update(saved.variables)
        self._bodies = Bodies(self._resolver, self._catalog, self._state, self._dialect, self._run_apart)
        self._recorder = Recorder(self._catalog, self._state, self._name)
        self._tables = Tables(self._recorder, self._catalog, self._state, self._bodies, self._dialect)
        self._stated = saved.stated
        self._start: Namespace | None = None
        self._prepared = dict(saved.prepared)
        self._calling: list[Effects] = []

    def saved(self) -> str:
        """JSON from which another session can go on. BLANK, if a new one would do the same."""
        state, stated = self._state.saved(), self._stated
        if stated and state.namespace == self._start:
            state.namespace, stated = Namespace(), None
        traits = traits_of(tuple(effect for body in self._prepared.values() for effect in body))
        held = (*state.temporaries.values(), *self._catalog.variables.values())
        names = {*traits.names, *(key_called(each).name.lower() for one in held for each in sources_of(one.links))}
        own = (self._catalog.variables, list(self._prepared.items()), sorted(names))
        return msgspec.json.encode(SavedSession(state, stated, *own)).decode()

    def pass_time(self, at: int) -> None:
        if self._state.deadline and at >= self._state.deadline:
            self._state.abandon()

    def run(self, statement: Statement) -> list[Result]:
        """Give the results that are final after this statement: its own, unless a transaction holds it back."""
        self.pass_time(statement.at)
        state, result, self.repeat = self._state, Result(statement), None
        if statement.outcome is Outcome.DISCONNECTED:
            state.rollback()
            self._resume(SavedSession())
        elif statement.outcome is Outcome.FAILED:
            state.aborted = state.in_transaction and self._dialect.error_aborts_transaction
        elif signs := statement.session_signs:
            self._execute_in_session(result, signs)
        else:
            self._execute(result)
        if state.pending and state.pending[-1].result is result:
            self._held.append(result)
            return []
        if self._held and not state.pending:
            released, self._held = self._held, []
            return [*released, result]
        return [result]

    def would_repeat(self, repeat: Repeat, at: int) -> bool:
        """Whether a statement would come to the same result as its earlier run. If so, it counts as run."""
        state = self._state
        until, stated, namespace, names = repeat
        if at >= until or state.in_transaction or state.overwrites_partitions or self._catalog.variables or self._held:
            return False
        if stated != self._stated or self._resolver.has_default_paths:
            self._take_stated(stated, (at, 0, 0))
        return state.namespace == namespace and state.temporaries.keys().isdisjoint(names)

    def _take_stated(self, stated: Stated, position: Position) -> None:
        """Move to where the log says that the session stands. Until the log says otherwise, USE may move it on."""
        start = self._resolver.start(stated, position, self._dialect)
        if stated != self._stated or self._state.namespace == self._start:
            self._state.namespace = start
        self._stated, self._start = stated, start

    def _repeat_of(self, statement: Statement) -> Repeat | None:
        state, catalog = self._state, self._catalog
        if (
            not catalog.registry.is_complete
            or state.in_transaction
            or state.overwrites_partitions
            or catalog.variables
            or statement.outcome is Outcome.LOST
        ):
            return None
        if not all(map(_leaves_no_state, statement.effects)):
            return None
        names = catalog.could_be_hidden_by()
        if not names.isdisjoint(state.temporaries):
            return None
        stated = (statement.catalog, statement.schema, statement.account)
        return Repeat(catalog.registry.steady_until(statement.at), stated, state.namespace, names)

    def close(self) -> list[Result]:
        """The results that were still held back when the log has no more of this session."""
        self._state.abandon()
        return self._held

    def _execute_in_session(self, result: Result, signs: SessionSigns) -> None:
        effects, own = result.statement.effects, self._catalog.own_asset
        made = {own(effect.target) for effect in effects if isinstance(effect, Create) and effect.temporary != "no"}
        named = sorted(set(map(own, names_in(effects)))) if made or self._state.temporaries else []
        with _in_its_session(self._state.temporaries, signs, named, made, result.statement.at):
            self._execute(result)
        if not self._state.temporaries.keys().isdisjoint(named):  # another session may mean another table
            self.repeat = None

    def _execute(self, result: Result) -> None:
        statement, state = result.statement, self._state
        if state.aborted and not (statement.effects and isinstance(statement.effects[0], Transaction)):
            state.rollback()  # it would have failed too, had the transaction still been open
        self._catalog.asked.clear()
        self._catalog.registry.asked.clear()
        self._recorder.result, state.position = result, (statement.at, statement.order, 0)
        self._take_stated((statement.catalog, statement.schema, statement.account), state.position)
        self._attempt(statement.effects, result)
        if not state.in_transaction and state.temporaries:
            state.temporaries.end_transaction()
        if state.namespace_after_commit and not state.in_transaction:  # the statement was its own transaction
            state.namespace, state.namespace_after_commit = state.namespace_after_commit, None
        self.repeat = self._repeat_of(statement)

    def _attempt(self, effects: Effects, result: Result) -> None:
        self._calling.clear()
        self._steps = 0
        try:
            self._apply_all(effects, result)
        except NotUnderstoodError as error:
            result.add_gap(error.gap)
        except RecursionError:
            result.add_gap(Gap(Reason.TOO_COMPLEX, "nested too deeply"))

    def lineage_of(self, owner: Define | Attachment, key: Key, position: Position) -> BodyLineage:
        """What a routine, or an attachment of a table, would come to at a position. Nothing is recorded."""
        self._state.position, self._state.namespace = position, Namespace(key.catalog, (key.schema or "",))
        if isinstance(owner, Define):
            home = self._catalog.home_of(owner, key)
            here = Namespace(key.catalog, tuple(filter(None, [self._dialect.default_schema])), preferred=key.schema)
            return self._run_apart(Body(owner, home or here), {})
        table = Resolved(key.asset, (self._catalog.definition(key) or Definition()).columns, key=key)
        return self._run_apart(Body(owner.effect, Namespace(owner.catalog, owner.schemas), table), {})

    def _run_apart(self, body: Body, running: Running) -> BodyLineage:
        """Run a body in a session of its own, so that it leaves nothing behind in this one."""
        inner, state = Session(self._resolver, self._dialect), self._state.apart(body.namespace)
        inner._resume(SavedSession(), state)
        inner._trace = self._trace
        tables, temporaries = inner._tables, self._state.temporaries if body.is_called else {}
        inner._bodies.running, tables.written, tables.returned, result = running, set(), [], inner._recorder.result
        state.temporaries.update(temporaries)
        inner._give(body)
        inner._attempt(body.owner.body, result)
        self._catalog.asked += inner._catalog.asked if body.is_called else ()
        if any(state.temporaries.get(asset, held).links != held.links for asset, held in temporaries.items()):
            result.add_gap(Gap(Reason.UNSUPPORTED, "a write to a temporary table by a function within a query"))
        changes = tuple(work.change for work in state.pending if work.change)
        return BodyLineage(
            result.reads.union(*(work.reads for work in state.pending)),
            frozenset(tables.written).union(Read(change.asset) for change in changes),
            changes,
            tuple(tables.returned),
            result.gaps.union(*(work.gaps for work in state.pending)),
            result.unknown_calls,
        )

    def _give(self, body: Body) -> None:
        """Set up what a body finds as it starts: its table's rows, or its arguments."""
        owner, catalog = body.owner, self._catalog
        if isinstance(owner, Attach) and body.table:
            names = [Name((name,), "variable") for name in ROW_VARIABLES]
            names += [Name((name,)) for name in owner.transition_tables]
            names += [owner.target] if owner.kind not in ("trigger", "other") else []  # it may have been renamed since
            for asset in map(catalog.own_asset, names):
                catalog.holder(asset)[asset] = Temporary(body.table)
        elif isinstance(owner, Define) and body.is_called:
            for position, name in enumerate(owner.parameters):
                asset = catalog.own_asset(passed_as(position))
                links = frozenset(Link(ARGUMENTS, each, "value") for each in (str(position), name))
                catalog.variables[asset] = Temporary(Resolved(asset, ("value",)), links)

    def _apply_all(self, effects: Effects, result: Result) -> None:
        if result.statement.outcome is Outcome.REPEATED:
            are_named = self._dialect.variable_or_column != "refused"  # or else the log has only their numbers
            effects = tuple(filter(None, map(for_its_parts, effects))) if are_named else ()
        for effect in effects:
            if not self._is_apart:  # the schema pass runs no triggers, and its positions must be those of the replay
                self._state.step()
            self._steps += 1
            if self._steps > MAX_EFFECTS_PER_STATEMENT:
                raise NotUnderstoodError(Reason.TOO_COMPLEX, f"more than {MAX_EFFECTS_PER_STATEMENT:,} steps to run")
            is_part = isinstance(effect, _WITH_TARGET) and (effect.target.space == "location" or effect.target.shard)
            is_foldable = is_part or (self._catalog.registry.rules.fold and not isinstance(effect, Define))
            for step in on_one_shard((effect,), self._catalog.is_folded) if is_foldable else (effect,):
                self._apply(step, result)

    def _apply(self, effect: Effect, result: Result) -> None:
        state, tables = self._state, self._tables
        if self._trace is not None:
            self._trace.setdefault(outline(effect), Scope(dict(self._catalog.variables), state.namespace))
        if isinstance(effect, Fetch):
            tables.fetch(effect)
        elif isinstance(effect, Write):
            tables.write(effect)
        elif isinstance(effect, Transaction):
            if not self._is_apart:
                state.control(effect)
        elif isinstance(effect, Gap):
            result.add_gap(effect)
        elif isinstance(effect, OverwriteMode):
            state.overwrites_partitions = effect.is_dynamic
        elif isinstance(effect, Enter):
            self._enter(effect, result.statement)
        elif isinstance(effect, DefaultPath):
            self._set_default_path(effect, result)
        elif isinstance(effect, Invoke):
            self._invoke(effect, result)
        elif isinstance(effect, Nested):
            self._apply_nested(effect, result)
        elif isinstance(effect, Define) and effect.name.space != "routine":
            self._prepared[effect.name] = tuple(step for part in effect.body for step in self._as_of_now(part))
        elif not isinstance(effect, Alias):  # those are known before any statement runs
            self._define(effect)

    def _apply_nested(self, nested: Nested, result: Result) -> None:
        state, variables = self._state, self._catalog.variables
        trace: Trace = {}
        running: Running = {}
        self._trace = trace
        try:
            tried = self._run_apart(Body(Define(Name(()), nested.caller), state.namespace, is_called=True), running)
        finally:
            self._trace = None
        trial = Trial(nested, tried, trace, sets_off_bodies=bool(running))
        if trial.is_run and not nested.part:
            self._apply_all(nested.caller, result)
        own = dict(variables)
        for effect in filterfalse(trial.has_done, nested.part):
            scope, caller = trial.scope_of(effect, self._catalog), state.namespace
            variables.update(scope.variables)
            state.namespace = (None if isinstance(effect, Enter) else scope.namespace) or caller
            result.gaps |= scope.gaps
            self._apply_all((effect,), result)
            state.namespace = state.namespace if isinstance(effect, Enter) else caller
        variables.clear()
        variables.update(own)

    def _as_of_now(self, effect: Effect) -> Effects:
        """An effect with a variable's statement in place of the variable, as PREPARE keeps it."""
        if isinstance(effect, Invoke) and effect.name.space == "variable":
            return self._prepared.get(effect.name, () if effect.optional else (_NOT_A_LITERAL,))
        return (effect,)

    def _define(self, effect: _Ddl) -> None:
        tables, commits = self._tables, self._dialect.ddl_commits and not self._is_apart and self._commits(effect)
        if commits:
            self._state.commit()
        if isinstance(effect, Create):
            if effect.target.space == "variable":  # it holds no statement any more
                self._prepared.pop(effect.target, None)
            if self._state.namespace.is_unknown and effect.temporary == "no" and len(effect.target.parts) == 1:
                self._recorder.result.add_gap(Gap(Reason.UNQUALIFIED_NAME, effect.target.parts[0]))
            tables.create(effect)
        elif isinstance(effect, Empty):
            tables.empty(effect)
        elif isinstance(effect, Drop):
            tables.drop(effect)
        elif isinstance(effect, Rename):
            tables.rename(effect)
        elif isinstance(effect, AlterColumn):
            tables.alter(effect)
        elif isinstance(effect, Attach):
            tables.attach(effect)
        elif isinstance(effect, Detach):
            tables.detach(effect)
        elif isinstance(effect, DropSchema):
            Schemas(self._recorder, self._catalog, self._state, self._dialect).drop(effect)
        elif isinstance(effect, DropShard):
            tables.drop_shard(effect)
        elif isinstance(effect, MoveSchema):
            Schemas(self._recorder, self._catalog, self._state, self._dialect).move(effect)
        else:
            tables.routines.define(effect)
        if commits:
            self._state.commit()

    def _commits(self, effect: _Ddl) -> bool:
        if isinstance(effect, Define | Detach | DropSchema | MoveSchema):
            return True
        if isinstance(effect, Empty) or effect.target.space == "variable":
            return False
        if self._dialect.temporary_ddl_commits or not isinstance(effect, Create | Drop):
            return True
        return effect.temporary == "no" if isinstance(effect, Create) else not self._catalog.is_own(effect.target)

    def _enter(self, enter: Enter, statement: Statement) -> None:
        state = self._state
        state.namespace_after_commit = (state.namespace_after_commit or state.namespace) if enter.until_commit else None
        if enter.catalog is None and enter.schemas is None and not enter.is_unknown:
            state.namespace = self._start or Namespace()
        else:
            state.namespace = state.namespace.entering(enter, statement.account, self._dialect)

    def _set_default_path(self, path: DefaultPath, result: Result) -> None:
        state, role = self._state, result.statement.account if path.role == "" else path.role
        routine = Define(Name((DEFAULT_PATH,), "routine"), (), schemas=path.schemas)
        definition = None if path.schemas is None else Definition(routine=routine, dialect=self._dialect.name)
        key = default_path_key(role, path.catalog, self._dialect)
        version = SchemaVersion(key, state.position, definition, "replace" if definition else "drop", self._name)
        state.do(Work(result, state.position, versions=(version,)))
        state.namespace = state.namespace._replace(is_kept=True)

    def _invoke(self, invoke: Invoke, result: Result) -> None:
        catalog, name = self._catalog, invoke.name
        bodies: list[tuple[Effects, Namespace | None]] = []
        routines: tuple[Define, ...] = ()
        if name.space == "variable":
            bodies = [(self._as_of_now(invoke), None)]
        elif name in self._prepared:
            bodies = [(self._prepared[name], None)]
        elif name.space == "routine" and (key := catalog.meaning(name).key):
            routines = catalog.overloads(key, invoke.arguments)
            bodies = [(each.body, catalog.home_of(each, key)) for each in routines]
        if not bodies and invoke.is_function:
            result.unknown_calls |= catalog.unknown_call(name)
        elif not bodies and not invoke.optional:
            result.add_gap(Gap(Reason.UNKNOWN_ROUTINE, ".".join(name.parts)))
        callers = dict(catalog.variables)
        for body, home in bodies:
            self._call(body, home, invoke, result, is_sure=len(bodies) == 1)
        for routine in routines:
            catalog.variables.update(callers | catalog.variables)  # it has dropped those that had the names of its own
            self._take_outputs(routine, invoke)

    def _take_outputs(self, routine: Define, invoke: Invoke) -> None:
        for position in routine.outputs:
            for argument, variable in invoke.variables:
                if argument in (str(position), routine.parameters[position]):
                    self._tables.create(copied(passed_as(position), variable))
            self._tables.drop(Drop(passed_as(position)))

    def _call(self, body: Effects, home: Namespace | None, invoke: Invoke, result: Result, *, is_sure: bool) -> None:
        state = self._state
        if any(body is running for running in self._calling):
            return  # recursion adds nothing new
        self._calling.append(body)
        caller = state.namespace, state.namespace_after_commit
        state.namespace = home or state.namespace
        if not is_sure:  # as one of several overloads, it takes nothing away
            body = on_one_shard(body, lambda name: name.space == "table" and not self._catalog.is_own(name))
        if into := invoke.into:
            body = tuple(replace(into, query=step.query) if isinstance(step, Fetch) else step for step in body)
        try:
            self._apply_all(body, result)
        finally:
            if home:
                state.namespace, state.namespace_after_commit = caller
        self._calling.pop()


class SessionFootprint(NamedTuple):
    """What a session keeps between two statements, and so which of its other statements depend on it."""

    temporaries: list[str]
    """The last parts of their names, in lower case. They bear only on statements that mention one."""
    affects_whole_session: bool
    """Whether there is more, such as a transaction or a search path, which may bear on any statement."""


def left_by(effects: Effects) -> SessionFootprint:
    made = [effect for effect in effects if isinstance(effect, Create)]
    own = [each.target for each in made if each.temporary != "no" or each.target.space == "temporary"]
    has_variables = any(name.space == "variable" for name in names_in(effects))
    affects_whole_session = has_variables or not all(isinstance(effect, _ONLY_ON_TABLES) for effect in effects)
    return SessionFootprint([name.parts[-1].lower() for name in own], affects_whole_session)


def held_by(session: str) -> SessionFootprint:
    """The footprint of a session that was saved."""
    saved = msgspec.json.decode(session, type=SavedSession)
    assets = [asset.removeprefix(TEMPORARY).lower() for asset in saved.state.temporaries]
    names = [asset[start.end() :] for asset in assets for start in re.finditer("^|[.:]", asset)]
    has_more = replace(saved, state=replace(saved.state, temporaries={}), names=[]) != SavedSession()
    return SessionFootprint(names, has_more or any('"' in asset for asset in assets))
