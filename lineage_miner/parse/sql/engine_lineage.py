"""Lineage that an engine reports itself: how it is stored with a shape, and how it becomes effects.

The statement's text shows more: expressions, filters, and whether rows were replaced. So the engine's lineage counts
only where the text cannot be followed, or leaves out where its rows or columns go.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import astuple, replace

from lineage_miner.core.model import DIRECT, STAR, Gap, How
from lineage_miner.parse.ir import (
    Alias,
    Aliased,
    Attach,
    Clause,
    Create,
    Drop,
    Effect,
    Effects,
    Empty,
    Fetch,
    Item,
    Join,
    Joined,
    Name,
    Node,
    Query,
    Relation,
    Rename,
    Reshaped,
    Select,
    Star,
    Table,
    Union,
    Use,
    Value,
    With,
    Write,
    everything_in,
    names_in,
)
from lineage_miner.parse.sql.text.names import without_version

STATED = "-- stated "  # no shape starts with a comment

Verb = Literal["read", "add", "overwrite", "create", "extend", "view", "empty", "drop", "rename", "swap"]
"""`extend` makes a table unless it is there, and adds to it."""


class Asset(NamedTuple):
    parts: tuple[str, ...]
    """Already folded."""
    space: Literal["table", "temporary", "stage", "location"] = "table"
    system: str = ""


class Feed(NamedTuple):
    """A source, or one of its columns, and the column that it goes into. `*` into `*` copies every column."""

    source: Asset
    column: str = ""
    into: str = ""
    how: How = "transformation"
    """Most engines do not say whether a value was changed on its way."""
    masked: bool = False


class Flow(NamedTuple):
    verb: Verb
    target: Asset | None = None
    feeds: tuple[Feed, ...] = ()
    """For a rename or a swap, the one other name."""
    columns: tuple[str, ...] = ()
    """The columns that are written, in their order."""


class Stated(msgspec.Struct, frozen=True, omit_defaults=True):
    flows: tuple[Flow, ...]
    by_column: bool = False
    """Whether it tells of columns too, so that nothing is amiss if the text is of no use."""
    in_order: bool = False
    """Whether the columns that are written come in the order of the query's."""
    gap: Gap | None = None
    """What it leaves unknown, where there is no text."""
    aliases: tuple[tuple[Asset, Asset], ...] = ()
    """Other names, such as paths, each with the table that it means."""
    base_tables: tuple[Asset, ...] | None = ()
    """Those under its views that its flows do not name. None if it read a view and does not say."""
    base_columns: tuple[Feed, ...] = ()
    """What was read of them."""

    def with_beneath(self, feeds: Iterable[Feed] | None) -> Stated:
        """The same, with what was read under its views."""
        if feeds is None:
            return replace(self, base_tables=None)
        read = sorted(set(feeds))
        tables = tuple(dict.fromkeys(feed.source for feed in read))
        return replace(self, base_tables=tables, base_columns=tuple(feed for feed in read if feed.column))


def flow(verb: Verb, target: Asset | None, feeds: Iterable[Feed] = (), columns: Iterable[str] = ()) -> Flow:
    """A flow with its feeds sorted, since engines list them in any order and each order would be another shape."""
    return Flow(verb, target, tuple(sorted(set(feeds))), tuple(dict.fromkeys(columns)))


def with_stated(shape: str | Gap, stated: Stated) -> str:
    """One shape for a text and its engine's lineage. A gap in place of the text's shape says why that is of no use."""
    if isinstance(shape, Gap):
        shape, stated = "", stated if stated.by_column else msgspec.structs.replace(stated, gap=stated.gap or shape)
    return f"{STATED}{msgspec.json.encode(stated).decode()}\n{shape}"


def taken_apart(shape: str) -> tuple[str, Stated | None]:
    if not shape.startswith(STATED):
        return shape, None
    stated, _, text = shape.removeprefix(STATED).partition("\n")
    return text, msgspec.json.decode(stated, type=Stated)


def as_shown(shape: str) -> str:
    """A shape for people to read: its SQL, or else what was stated in its place.

    >>> as_shown(with_stated("", Stated((flow("add", Asset(("d", "t")), [Feed(Asset(("d", "s")), "a", "b")]),))))
    '-- stated: add d.t from d.s (a -> b)'
    """
    text, stated = taken_apart(shape)
    return text if text or stated is None else "-- stated: " + "; ".join(map(_in_words, stated.flows))


def _in_words(flow: Flow) -> str:
    sources: dict[Asset, dict[str, None]] = {}
    for feed in flow.feeds:
        sources.setdefault(feed.source, {})[f"{feed.column} -> {feed.into}" if feed.into else feed.column] = None
    listed = [
        ".".join(source.parts) + f" ({', '.join(filter(None, used))})" * any(used) for source, used in sources.items()
    ]
    target = [".".join(flow.target.parts), *["from"] * bool(listed)] if flow.target else []
    return " ".join([flow.verb, *target, ", ".join(listed)]).strip()


def reconciled(written: Effects | None, stated: Stated) -> Effects:
    """The effects that count, of those of the text (`written`, if there is one) and those that the engine states."""
    aliases = (Alias(_name(name), _name(means)) for name, means in stated.aliases)
    written = written and _as_named(written, stated)
    attached = tuple(effect for effect in written or () if isinstance(effect, Attach))  # which no engine states
    others = written and tuple(effect for effect in written if not isinstance(effect, Attach))
    return (*aliases, *_chosen(others, stated), *_beneath(written, stated), *attached)


def _assets_in(stated: Stated) -> set[Asset]:
    return {each for flow in stated.flows for each in (flow.target, *(feed.source for feed in flow.feeds)) if each}


def _as_named(written: Effects, stated: Stated) -> Effects:
    """The effects, with each partial name at home where the one stated table that ends with it is."""
    names = {name for name in names_in(written) if name.space == "table"}
    tables = {asset.parts for asset in _assets_in(stated) if asset.space == "table" and len(asset.parts) == 3}
    homes: dict[Name, tuple[str, ...]] = {}
    for length in (3, 2, 1):  # a table that a longer name means is no evidence for a shorter one
        meant = {name: [t for t in tables if t[-length:] == name.parts] for name in names if len(name.parts) == length}
        homes |= {name: found[0][:-length] for name, found in meant.items() if len(found) == 1 and length < 3}
        tables -= {found[0] for found in meant.values() if len(found) == 1}
    if len(catalogs := {home[:1] for home in homes.values()}) == 1:  # one statement has one current catalog
        homes = dict.fromkeys((name for name in names if len(name.parts) == 2), min(catalogs)) | homes
    renamed: Effects = with_names(written, lambda name: replace(name, home=homes.get(name, ()))) if homes else written
    return renamed


def with_names(node: Any, new: Callable[[Name], Name]) -> Any:
    if isinstance(node, Node):
        return new(node) if isinstance(node, Name) else type(node)(*with_names(astuple(node), new))
    return tuple(with_names(each, new) for each in node) if type(node) is tuple else node


def _beneath(written: Effects | None, stated: Stated) -> Effects:
    """The read of the tables under its views. What only defines a view reads nothing."""
    if not stated.base_tables or any(flow.verb == "view" for flow in stated.flows):
        return ()
    query = _query(flow("read", None, (*map(Feed, stated.base_tables), *stated.base_columns)))
    named = [*names_in(written or ()), *map(_name, sorted(_assets_in(stated).difference(stated.base_tables)))]
    return (Fetch(query, unless_beneath=tuple(dict.fromkeys(name for name in named if name.space == "table"))),)


def _chosen(written: Effects | None, stated: Stated) -> Effects:
    gaps = tuple(effect for effect in written or () if isinstance(effect, Gap))
    if written is None or (gaps and stated.flows):
        unknown = (stated.gap,) if stated.gap else () if stated.by_column else gaps
        return (*map(_effect, stated.flows), *unknown)
    if len(written) == 1 and isinstance(refresh := written[0], Write) and refresh.refreshes:
        return (_with_sources(refresh, stated),)
    writes = [flow for flow in stated.flows if flow.target]
    if len(written) != 1 or len(writes) != 1:
        return written
    [effect], [flow] = written, writes
    if isinstance(effect, Fetch):  # a destination that was given beside the text
        effect = _effect(flow, effect.query)
    if isinstance(effect, Write | Create) and stated.by_column:
        return (_with_columns(effect, flow, in_order=stated.in_order),)
    return (effect,)


def _with_sources(refresh: Write, stated: Stated) -> Write:
    """A view's refresh, with the stated sources to fall back on if its query is not known."""
    view = refresh.target.in_full().parts
    feeds = [feed for each in stated.flows for feed in each.feeds if feed.source.parts[-len(view) :] != view]
    return replace(refresh, query=_query(flow("add", Asset(view), feeds)), match="name") if feeds else refresh


def _with_columns(effect: Write | Create, flow: Flow, *, in_order: bool) -> Effect:
    """The effect with the engine's columns, where the text has a star or an INSERT that lists none."""
    if effect.query is None or not any(feed.into for feed in flow.feeds):
        return effect
    is_unlisted = isinstance(effect, Write) and effect.match == "position" and not effect.columns
    if not _passes_on_a_star(effect.query, {}) and (in_order or not is_unlisted):
        return replace(effect, columns=flow.columns) if is_unlisted else effect
    query = _query(flow._replace(feeds=tuple(feed for feed in flow.feeds if feed.into)), effect.query)
    if isinstance(effect, Create):
        return replace(effect, query=query, columns=())
    return Write(effect.target, query, "name", overwrite=effect.overwrite, operation=effect.operation)


def _passes_on_a_star(node: Relation, ctes: dict[str, bool]) -> bool:
    """Whether its outputs include all the columns of a table. `select * from final`, over a CTE, mostly does not."""
    if isinstance(node, Table):
        return len(node.name.parts) > 1 or ctes.get(node.alias, True)
    if isinstance(node, With):
        for cte in node.ctes:
            ctes = ctes | {cte.name: _passes_on_a_star(cte.query, ctes)}
        return _passes_on_a_star(node.body, ctes)
    inner: list[Relation | None] = []
    if isinstance(node, Select):
        inner = [node.source] * any(isinstance(item, Star) for item in node.items)
    elif isinstance(node, Union | Joined):
        inner = [*node.branches] if isinstance(node, Union) else [node.first, *(join.relation for join in node.joins)]
    elif isinstance(node, Aliased | Reshaped):
        inner = [node.relation]
    return any(_passes_on_a_star(each, ctes) for each in inner if each)


def _effect(flow: Flow, query: Query | None = None) -> Effect:
    if flow.target is None:
        return Fetch(_query(flow))
    target = _name(flow.target)
    if flow.verb in ("rename", "swap"):
        return Rename(_name(flow.feeds[0].source), target, swap=flow.verb == "swap")
    if flow.verb in ("empty", "drop"):
        return Empty(target) if flow.verb == "empty" else Drop(target)
    query = query or _query(flow)
    if flow.verb in ("create", "view") and target.space in ("table", "temporary"):
        return Create(target, "view" if flow.verb == "view" else "table", query, if_exists="replace")
    if flow.verb == "extend" and target.space == "table":
        return Create(target, query=query, if_exists="extend")
    return Write(target, query, "name", overwrite=flow.verb not in ("add", "extend"))


def _name(asset: Asset) -> Name:
    return without_version(Name(asset.parts, asset.space, asset.system))


def _query(flow: Flow, rows_from: Query | None = None) -> Query:
    """A query with the flow's sources and columns. `rows_from` adds joins and filters, but no columns."""
    if copied := [everything_in(_name(feed.source)) for feed in flow.feeds if feed.into == STAR]:
        return copied[0] if len(copied) == 1 else Union(tuple(copied), "any_name")
    if not any(feed.column for feed in flow.feeds) and flow.target:  # any column may have gone anywhere
        flow = flow._replace(feeds=tuple(Feed(feed.source, STAR) for feed in flow.feeds))
    aliases = {source: f"s{n}" for n, source in enumerate(dict.fromkeys(feed.source for feed in flow.feeds))}
    joins = [Join(Aliased(_table(source, flow), alias)) for source, alias in aliases.items()]
    joins += [Join(Aliased(rows_from, "text"), "filter")] if rows_from else []
    outputs: dict[str, list[Use]] = {name: [] for name in flow.columns}
    items, clauses = [], []
    for feed in (feed for feed in flow.feeds if feed.column):
        column = Star((aliases[feed.source],)) if feed.column == STAR else (aliases[feed.source], feed.column)
        if feed.into:
            outputs.setdefault(feed.into, []).append(Use(column, feed.how, feed.masked))
        elif flow.target is None:
            items.append(Item(feed.column, Value((Use(column, "unplaced"),))))
        else:
            clauses.append(Clause(_role(feed), Value((Use(column, masked=feed.masked),))))
    items += [Item(name, Value(tuple(uses))) for name, uses in outputs.items()]
    return Select(tuple(items), Joined(joins[0].relation, tuple(joins[1:])) if joins else None, tuple(clauses))


def _table(source: Asset, flow: Flow) -> Table:
    columns = dict.fromkeys(feed.column for feed in flow.feeds if feed.source == source and feed.column)
    return Table(_name(source), "", columns=tuple(columns))


def _role(feed: Feed) -> How:
    return "unplaced" if feed.how in DIRECT else feed.how
