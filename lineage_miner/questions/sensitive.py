"""`sensitive`: every place and consumer that labelled values reach."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from lineage_miner.assets.matching import PatternIndex, is_literal, matches
from lineage_miner.assets.names import without_system
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.fields import overlap, path_of
from lineage_miner.core.model import STAR, sensitive_labels
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.fields import Fields, column_of, is_listed, missing_field, node_or_field
from lineage_miner.graph.names import Node
from lineage_miner.graph.relevant_gaps import gap_of_a_name
from lineage_miner.graph.retained_values import STILL, RetainedValues
from lineage_miner.graph.schemas import ever_known, own_columns
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Hop, Reached, Row, path_to
from lineage_miner.parse.sql.comparison import tokens_of
from lineage_miner.parse.sql.text.lexer import MASKED, Token, closing, key_at
from lineage_miner.questions.readers import readers
from lineage_miner.store.selections import Among, during

if TYPE_CHECKING:
    from lineage_miner.declared.declarations import Tokeniser


_UNLABELLED = "unlabelled"
_TYPES = {"location": "export", "stage": "export"}
_KEYWORDS = set("as case when then else end null is not and or varchar char text string binary".split())
_SEVERAL_WAYS_IN = {"union", "merge", "conflict", "duplicate"}
_STARTS_A_QUERY = ("select", "with", "(")
_COMPARES = ("=", "<>", "!=", "is")


class Place(TypedDict):
    """A column, an asset or a consumer that the values of a labelled column reach."""

    label: str
    origin: str
    asset: str
    column: str | None
    consumer: str | None
    type: str | None
    owner: str | None
    status: str
    masked: bool
    depth: int
    job: str | None
    expression: str | None
    last_read: datetime | None
    path: list[str]


class Spread(NamedTuple):
    places: list[Place]
    gaps: list[Row]
    doubts: list[str]
    """Why the values may reach more than is listed."""
    assumed: list[str]


class _Stay(NamedTuple):
    """The time for which a place had the values. One that has them no more is not listed, but its readers are."""

    place: Place
    fields: Fields
    until: datetime = STILL
    is_over: bool = False


def sensitive(snapshot: Snapshot, name: str | None = None, label: str | None = None) -> Spread:
    """The places that labelled columns reach: all, or those of one asset or label. A named column needs no label."""
    snapshot.require_logs()
    node, caution = (None, None) if name is None else node_or_field(snapshot, name)
    stays = list(_Spreading(snapshot, _origins(snapshot, node, label)).stays())
    places = [*(stay.place for stay in stays if not stay.is_over), *_readers(snapshot, stays)]
    places.sort(key=lambda p: (p["label"], p["origin"], p["depth"], p["asset"], p["column"] or "", p["consumer"] or ""))
    holders = {Node(place["asset"], place["column"]) for place, *_ in stays if place["status"] != "stopped"}
    doubted = snapshot.doubts.of({node.asset for node in holders}, "copies", columns=holders)
    gaps = [*map(gap_of_a_name, filter(None, (caution, *_stray_labels(snapshot)))), *doubted.gaps]
    return Spread(places, gaps, doubted.sentences, doubted.assumed)


def _readers(snapshot: Snapshot, stays: list[_Stay]) -> Iterator[Place]:
    """The consumers that read a place while it had the values, other than the jobs that carry them on."""
    by_node = defaultdict(list)
    for stay in stays:
        if stay.place["status"] != "stopped":
            by_node[Node(stay.place["asset"], stay.place["column"])].append(stay)
    jobs = {(stay.place["origin"], stay.place["job"]) for stay in stays}
    for reading in readers(snapshot, by_node, ()):
        for place, fields, until, is_over in by_node[reading.node]:
            if (
                (read := reading.of(fields))
                and (place["origin"], read.consumer) not in jobs
                and read.first_seen < until
            ):
                yield {
                    **place, "consumer": read.consumer, "type": read.tool or "consumer", "owner": read.owner,
                    "status": "possible" if place["status"] == "possible" and not is_over else "reads",
                    "depth": place["depth"] + 1, "job": None, "expression": None, "last_read": read.last_seen,
                    "path": [*place["path"], read.consumer],
                }  # fmt: skip


def labels_reaching(snapshot: Snapshot) -> dict[Node, set[str]]:
    """The labels whose values are in each column. With no column, or with `*`, they are somewhere in the asset."""
    origins, labels = defaultdict(list), defaultdict(set)
    for node, own in (known := _labelled(snapshot)).items():
        for label in own:
            origins[label].append(node)
    spreading = _Spreading(snapshot, known)
    for label, starts in origins.items():
        for node in spreading.containing(starts, label):
            labels[node].add(label)
    return dict(labels)


def _labelled(snapshot: Snapshot) -> dict[Node, set[str]]:
    """The sensitive labels that descriptions and declarations give each column. A whole asset's are on `*`."""
    said = list(snapshot.declared.labels())
    columns = defaultdict(list)
    for asset, column in ever_known(snapshot.store, sorted({label.asset for label in said if label.is_pattern})):
        columns[asset].append(column)
    labels: dict[Node, set[str]] = defaultdict(set)
    for asset, written, label, is_pattern in said:
        found: list[str | None] = [written or STAR]
        if written and is_pattern:
            found = [column for column in columns[asset] if matches([written], column)]
            found = found or [*_fields_matching(snapshot, asset, written, columns[asset])]
            if is_literal(written) and snapshot.has_unknown_columns(asset):
                found = found or [written.lower()]  # no log names it, but it may be behind a `select *`
        for column in found if sensitive_labels(label) else ():
            labels[Node(asset, column)] |= sensitive_labels(label)
    return dict(labels)


def _fields_matching(snapshot: Snapshot, asset: str, pattern: str, columns: Collection[str | None]) -> Iterator[str]:
    """The fields that a dotted pattern means. From a wildcard after the column on, it means all that is there."""
    start, *rest = pattern.split(".")
    path = path_of(*takewhile(is_literal, rest)).lower()
    for column in (column for column in columns if rest and column and matches([start], column)):
        if is_literal(start) or (path and is_listed(snapshot, Node(asset, path_of(column, path)))):
            yield path_of(column, path)


def _stray_labels(snapshot: Snapshot) -> Iterator[str]:
    """The labels that nothing bears, as when a name is mistyped."""
    for entry in snapshot.declarations.assets if snapshot.declarations else ():
        if entry.sensitivity or entry.columns:
            meanings, where = snapshot.names.meanings(entry.name), f"{entry.where}: {entry.name}"
            if len(meanings) != 1:
                yield f"{where} could mean several assets" if meanings else f"{where} matches no asset"
                continue
            columns = {
                column
                for asset in meanings[0]
                for column in own_columns(snapshot.store, asset, snapshot.moment) or [STAR]
            }
            for pattern in entry.columns:
                if STAR in columns and not is_literal(pattern):
                    yield f"{where} has columns that are not known, and {pattern} may match them"
                elif STAR not in columns and not any(matches([pattern], column) for column in columns):
                    fields = [Node(a, f) for a in meanings[0] for f in _fields_matching(snapshot, a, pattern, columns)]
                    yield from filter(None, (missing_field(snapshot, field) for field in fields))
                    yield from () if fields else [f"{where} has no column {pattern}"]
    yield from (gap["detail"] for gap in snapshot.tracer.declared_edges.gaps() if gap["reason"] == "unknown_name")


def _tokenisers_by_label(snapshot: Snapshot) -> Callable[[str], _Tokenisers]:
    """What stops each label. Labels that the same entries concern share one."""
    entries: dict[str, list[Tokeniser]] = defaultdict(list)
    for entry in snapshot.declarations.tokenisers if snapshot.declarations else ():
        for pattern in entry.labels or ["*"]:
            entries[pattern].append(entry)
    index = PatternIndex(entries)
    shared = cache(lambda *patterns: _Tokenisers(snapshot, [entry for each in patterns for entry in entries[each]]))
    return lambda label: shared(*index.matching(label))


class _Tokenisers:
    """Tells whether an edge hides a value through a declared function or job. Where that is not sure, it does not."""

    def __init__(self, snapshot: Snapshot, declared: Sequence[Tokeniser]) -> None:
        functions = [each.function for each in declared if each.function]
        self._snapshot = snapshot
        self._jobs = PatternIndex(each.job for each in declared if each.job)
        self._functions = PatternIndex({*functions} - {"*"})
        self._last_parts = PatternIndex({each.rpartition(".")[2] for each in functions} - {"*"})
        self._text = cache(lambda shape_id: statement_texts(snapshot.lookups, [shape_id]).get(shape_id, ""))
        self.stopping = cache(self._stopping)

    def _stopping(self, source: str, hop: Hop) -> str | None:
        """The job or function at which a label stops on this edge."""
        if hop.job and self._is_declared_job(hop.job) and all(map(self._is_declared_job, self._writers(source, hop))):
            return hop.job
        column = (hop.near_column or "").lower()
        outside, calls = self._without_calls(hop.expression or "")
        # An edge keeps only its last expression, in which any name outside the call may be an alias of the column.
        if not (calls and column) or (not hop.masked and _has_a_name(outside)) or _mentions(outside, column):
            return None
        if hop.masked:
            return min(calls)
        # It also keeps only one of several expressions, as in the branches of a UNION.
        statement, called = self._without_calls(self._text(hop.shape_id))
        if _has_several_ways_in(statement) and _mentions(_values_in(statement), column):
            return None
        # What came through a temporary table may have been put there by several statements.
        return min(calls) if called else None

    def _is_declared_job(self, job: str) -> bool:
        # A job may be named after its target, whose name gains a system when a second one comes.
        return bool(self._jobs.matching(job) or self._jobs.matching(without_system(job)))

    def _writers(self, source: str, hop: Hop) -> set[str]:
        """The jobs that have run an edge since its target was last rebuilt. The edge keeps only the last of them."""
        where = [Among("target", [hop.far]), *during(None, hop.valid_to or self._snapshot.moment)]
        last = self._snapshot.lookups.totals("runs", ["target", "job", "action", "sources"], {"at": "max"}, where)
        runs = [run for run in last.to_pylist() if run["at"] >= (hop.valid_from or run["at"])]
        rebuilt = [run["at"] for run in runs if run["action"] == "replace"]
        return {run["job"] for run in runs if source in run["sources"] and run["at"] >= max(rebuilt, default=run["at"])}

    def _without_calls(self, text: str) -> tuple[list[Token], set[str]]:
        """The tokens that are left without the calls of declared functions, and the names of those functions."""
        tokens, left, calls, index = tokens_of(text), [], set(), 0
        while index < len(tokens):
            token = tokens[index]
            is_call = token.kind == "name" and key_at(tokens, index + 1) == "(" and self._is_declared(token.text)
            if is_call and (end := closing(tokens, index + 1)) < len(tokens):
                calls.add(token.text)
                token, index = MASKED, end
            left.append(token)
            index += 1
        return left, calls

    def _is_declared(self, name: str) -> bool:
        """Whether a function is a declared tokeniser. Either name may leave out the schema."""
        parts = name.split(".")
        tails = [".".join(parts[start:]) for start in range(len(parts))]
        return any(map((self._functions if len(parts) > 1 else self._last_parts).matching, tails))


def _has_a_name(tokens: list[Token]) -> bool:
    """Whether an expression names anything but functions and keywords."""
    return any(
        token.kind in ("name", "stage", "unclosed") and token.key not in _KEYWORDS and key_at(tokens, index + 1) != "("
        for index, token in enumerate(tokens)
    )


def _has_several_ways_in(tokens: list[Token]) -> bool:
    return any(
        key in _SEVERAL_WAYS_IN or (key == ";" and after is not None) or (key == "insert" and after in ("all", "first"))
        for key, after in pairwise([*(token.key for token in tokens), None])
    )


def _values_in(tokens: list[Token]) -> Iterator[Token]:
    """The tokens that may give a value: not aliases, the columns that an INSERT lists, or what is only compared."""
    index = 0
    while index < len(tokens):
        key, after = tokens[index].key, key_at(tokens, index + 1)
        listing = index + (3 if after == "into" else 1)
        if key == "insert" and key_at(tokens, listing) == "(" and key_at(tokens, listing + 1) not in _STARTS_A_QUERY:
            index = closing(tokens, listing)
        elif key == "on" and key_at(tokens, index + 2) == "=":
            index += 3
        elif key == "as":
            index += 1
        elif after not in _COMPARES:
            yield tokens[index]
        index += 1


def _mentions(tokens: Iterable[Token], column: str) -> bool:
    """Whether a column is among some tokens. A string that masking kept may name it too."""
    return any(f".{column}." in f".{t.text}." if t.kind in ("name", "symbol") else column in t.text for t in tokens)


def _origins(snapshot: Snapshot, node: Node | None, label: str | None) -> dict[Node, set[str]]:
    known = _labelled(snapshot)
    origins = known
    if node and node.column:
        origins = _labelled_in(snapshot, node, known)
    elif node:
        origins = {each: labels for each, labels in known.items() if each.asset == node.asset}
    if node and not any(origins.values()):
        return {Node(node.asset, node.column or STAR): {(label or _UNLABELLED).lower()}}
    if not known:
        remedy = next(_stray_labels(snapshot), "Name a column, or give --declared with labelled columns")
        raise ConfigError(f"Nothing has a label of sensitivity. {remedy}.")
    wanted = {each: {name for name in labels if matches([label or "*"], name)} for each, labels in origins.items()}
    if not any(wanted.values()):
        raise ConfigError(
            f"Nothing there is labelled {label}. Labels: {', '.join(sorted(set().union(*origins.values())))}."
        )
    return wanted


def _labelled_in(snapshot: Snapshot, node: Node, known: dict[Node, set[str]]) -> dict[Node, set[str]]:
    """A column or a field with the labels that it has as a whole, and the labelled fields within it."""
    (column, paths), found = column_of(snapshot, node), {node: set(known.get(Node(node.asset, STAR), ()))}
    for other in (other for other in known if other.asset == node.asset):
        its_column, its_paths = column_of(snapshot, other)
        if its_column == column and overlap(min(its_paths), min(paths)):
            found.setdefault(other if len(min(its_paths)) > len(min(paths)) else node, set()).update(known[other])
    return found


class _Spreading:
    def __init__(self, snapshot: Snapshot, origins: dict[Node, set[str]]) -> None:
        self._snapshot, self._origins = snapshot, origins
        self._retained = RetainedValues(snapshot, Fields(snapshot, origins).columns(origins))
        self._tokenisers = _tokenisers_by_label(snapshot)

    def stays(self) -> Iterator[_Stay]:
        for origin, labels in self._origins.items():
            for label in labels:
                yield from self._of(origin, label)

    def containing(self, origins: list[Node], label: str) -> set[Node]:
        """The places that contain values of any of these columns."""
        stopping, fields = self._tokenisers(label).stopping, Fields(self._snapshot, origins)

        def carries(near: Node, hop: Hop, far: Node) -> bool:
            return not stopping(near.asset, hop) and fields.passes(near, hop, far)

        return self._present(fields.settled(lambda: self._retained.reach(fields.columns(origins), carries))[1])

    def _present(self, until: dict[Node, datetime]) -> set[Node]:
        return {node for node, end in until.items() if end == STILL and node.asset not in self._snapshot.absent}

    def _of(self, labelled: Node, label: str) -> Iterator[_Stay]:
        snapshot, stopping, fields = (
            self._snapshot,
            self._tokenisers(label).stopping,
            Fields(self._snapshot, [labelled]),
        )
        origin = fields.column(labelled)
        stops: dict[Node, tuple[Node, Hop]] = {}

        def carries(near: Node, hop: Hop, far: Node) -> bool:
            if stopping(near.asset, hop) and hop.valid_to is None and fields.carried(near, hop, far):
                stops[far] = near, hop
            return not stopping(near.asset, hop) and fields.passes(near, hop, far)

        def is_bare(near: Node, hop: Hop, far: Node) -> bool:
            return not hop.masked and far in until and bool(fields.carried(near, hop, far))

        reached, until = fields.settled(lambda: self._retained.reach([origin], carries))
        bare = snapshot.tracer_of_the_past.values_of([origin], is_bare)

        def place(node: Node, hop: Hop, path: list[Node], status: str) -> Place:
            kind = snapshot.type(node.asset)
            return {
                "label": label, "origin": str(labelled), "asset": node.asset, "column": node.column, "consumer": None,
                "type": _TYPES.get(kind or "", kind), "owner": snapshot.owner(node.asset), "status": status,
                "masked": node != origin and node not in bare and status != "stopped", "depth": len(path) - 1,
                "job": hop.job, "expression": hop.expression, "last_read": None, "path": list(map(fields.name, path)),
            }  # fmt: skip

        present = self._present(until)
        if origin in present:
            yield _Stay(place(origin, Hop(""), [origin], "labelled"), fields)
        for node, step in reached.items():
            path = path_to(node, reached)
            yield _Stay(
                place(node, step.hop, path, _status(path, reached)), fields, until.get(node, STILL), node not in present
            )
        for node, (near, hop) in stops.items():
            if near in present and node not in present:
                yield _Stay(place(node, hop, [*path_to(near, reached), node], "stopped"), fields)


def _status(path: list[Node], reached: Reached) -> str:
    if reached[path[-1]].is_unplaced:
        return "possible"
    return "left_over" if any(reached[node].hop.valid_to for node in path[1:]) else "flows"
