"""`check`: tests a file of rules against the graph. A rule passes only if nothing could hide a violation."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypedDict

from pydantic import Field

from lineage_miner.assets.matching import is_literal, matches
from lineage_miner.core.errors import ConfigError, UnknownNameError
from lineage_miner.core.model import STAR
from lineage_miner.core.yaml import Duration, Section, Text, Texts, YamlFile
from lineage_miner.declared.declarations import Patterns
from lineage_miner.graph.doubts import Doubted, together
from lineage_miner.graph.names import Node
from lineage_miner.graph.retained_values import STILL, RetainedValues
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Hop, Passes, Reached, Row, Step, path_to
from lineage_miner.questions.freshness import freshness

_EXAMPLE = "conf/rules.yaml"
Verdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class NoPath(Section):
    source: Patterns
    target: Patterns
    except_through: Texts = ()
    values_only: bool = False
    """Whether a column that only filters, joins, groups or sorts may reach the target."""


@dataclass(frozen=True)
class NoLeakage(Section):
    label: Patterns
    features: Patterns
    allow: Texts = ()


@dataclass(frozen=True)
class NoSharedUpstream(Section):
    training: Patterns
    test: Patterns
    allow: Texts = ()


@dataclass(frozen=True)
class Layers(Section):
    order: Annotated[tuple[Patterns, ...], Field(min_length=2)]
    """The lowest first."""
    within: bool = False
    """Whether a layer may also read from itself."""
    allow: Texts = ()


@dataclass(frozen=True)
class Critical(Section):
    assets: Patterns
    fresh_within: Duration | None = None


Test = NoPath | NoLeakage | NoSharedUpstream | Layers | Critical


@dataclass
class Rule(Section):
    name: Text
    no_path: NoPath | None = None
    no_leakage: NoLeakage | None = None
    no_shared_upstream: NoSharedUpstream | None = None
    layers: Layers | None = None
    critical: Critical | None = None
    where: str = field(default="", init=False)

    def __post_init__(self) -> None:
        if len(self._given()) != 1:
            raise ConfigError(f"Give exactly one of {', '.join(each.name for each in fields(self)[1:-1])}.")

    def _given(self) -> list[tuple[str, Test]]:
        return [(key, value) for key, value in vars(self).items() if isinstance(value, Test)]

    @property
    def kind(self) -> str:
        return self._given()[0][0]

    @property
    def test(self) -> Test:
        return self._given()[0][1]


@dataclass(frozen=True)
class _Rules(Section):
    rules: Annotated[tuple[Rule, ...], Field(min_length=1)]


def load_rules(paths: Iterable[Path]) -> list[Rule]:
    rules = []
    for file in map(YamlFile.read, paths):
        for index, rule in enumerate(file.to(_Rules, _EXAMPLE).rules):
            rule.where = f"{file.path}, line {file.line('rules', index)}"
            rules.append(rule)
    if not rules:
        raise ConfigError(f"Name a file of rules, such as {_EXAMPLE}.")
    return rules


def _nodes_meant(snapshot: Snapshot, patterns: Iterable[str]) -> set[Node]:
    return {node for pattern in patterns for node in _meant(snapshot, pattern)}


def _assets_meant(snapshot: Snapshot, patterns: Iterable[str]) -> set[str]:
    nodes = _nodes_meant(snapshot, patterns)
    if columns := sorted(str(node) for node in nodes if node.column):
        raise UnknownNameError(f"{columns[0]} is a column. Name its table here.")
    return {node.asset for node in nodes}


def _meant(snapshot: Snapshot, pattern: str) -> list[Node]:
    """The assets or columns that a pattern means. None is an error, or the rule would pass for ever."""
    if assets := _assets(snapshot, pattern):
        return [Node(asset) for asset in assets]
    table, _, column = pattern.rpartition(".")
    owners = _assets(snapshot, table) if table else []
    if columns := [node for node in snapshot.columns_of(owners) if matches([column], node.column)]:
        return columns
    if is_literal(pattern):
        return [snapshot.find(pattern)]  # which says what is close, if it finds nothing either
    raise UnknownNameError(f"No asset or column matches {pattern}.")


def _assets(snapshot: Snapshot, pattern: str) -> list[str]:
    meanings = snapshot.names.meanings(pattern)
    if len(meanings) > 1:
        raise UnknownNameError(f"{pattern} could mean {' or '.join(sorted(map(min, meanings))[:3])}. Give more of it.")
    return meanings[0] if meanings else []


class Finding(NamedTuple):
    asset: str
    problem: str
    path: list[str]
    is_sure: bool = True


class _Judged(NamedTuple):
    findings: list[Finding]
    doubted: Doubted


def _no_path(
    snapshot: Snapshot, sources: set[Node], targets: set[Node], gates: set[Node], *, indirect: bool
) -> _Judged:
    """What flows from the sources to the targets other than through the gates."""

    whole_gates = {node.asset for node in gates if not node.column}

    def is_open(near: Node, hop: Hop, far: Node) -> bool:
        if far in gates or Node(far.asset) in gates:
            return False
        return not whole_gates or whole_gates.isdisjoint(_views_on(snapshot, near, hop))

    sources, targets = ({node for node in ends if is_open(node, Hop(""), node)} for ends in (sources, targets))
    if not sources or not targets:
        raise ConfigError("Its exceptions leave nothing to test. Narrow them.")
    tracer, aimed_at = snapshot.tracer, {node.asset for node in targets}
    # Edges between assets would pass by a column that is a gate, and say nothing of a column that is a target.
    by_column = not indirect or any(node.column for node in (*targets, *gates))
    with_columns = {node.asset for node in targets if node.column}

    def starts_of(group: set[Node]) -> set[Node]:
        return {Node(node.asset, STAR) if by_column and not node.column else node for node in group}

    found: dict[Node, Finding] = {}
    left_over: dict[Node, Finding] = {}
    on_the_way, retained = {node.asset for node in sources}, RetainedValues(snapshot, starts_of(sources))
    # A walk does not report its own starts, so each that is also a target walks alone.
    apart = [{node} for node in sorted(sources, key=str) if node.asset in aimed_at]
    for group in ({node for node in sources if node.asset not in aimed_at}, *apart):
        starts = starts_of(group)
        reached = tracer.reach(starts, "downstream", passes=is_open) if indirect else tracer.values_of(starts, is_open)
        if by_column and indirect:
            reached = _through_no_column(snapshot, {node for node in group if not node.column}, is_open) | reached
        on_the_way |= {node.asset for node in reached}
        for node, finding in _findings(reached, group, targets, with_columns):
            found.setdefault(node, finding)
        # What came by a way that is no longer there, as through a table that has been dropped.
        reached, until = retained.reach(starts, is_open)
        for node, finding in _findings(reached, group, targets, with_columns):
            if until[node] == STILL and node.asset not in snapshot.absent:
                problem = f"{node} may still hold what once came from {finding.path[0]}"
                left_over.setdefault(node, finding._replace(problem=problem, is_sure=False))
    feeding = aimed_at | {node.asset for node in tracer.reach(map(Node, aimed_at), "upstream", passes=is_open)}
    of_columns = by_column or any(node.column for node in sources)
    doubted = snapshot.doubts.of(feeding, "sources", columns=of_columns, coming_from=on_the_way)
    of_views = snapshot.doubts.of_views(feeding, {node.asset for node in sources}, whole_gates)
    return _Judged(list((left_over | found).values()), together([doubted, of_views]))


def _views_on(snapshot: Snapshot, source: Node, hop: Hop) -> set[str]:
    """The views that an edge of Spark's goes through, or may."""
    columns = [] if source.column in (None, STAR) else [str(source.column)]
    return snapshot.doubts.plans.read_through(source.asset, columns, [hop.shape_id])


def _through_no_column(snapshot: Snapshot, tables: set[Node], is_open: Passes) -> Reached:
    """What depends on their rows by a step that uses no column, as `count(*)` does."""
    tracer = snapshot.tracer
    reached = tracer.reach(tables, "downstream", passes=is_open)
    nodes = [*tables, *reached]
    of_columns = tracer.hops([Node(node.asset, STAR) for node in nodes], "downstream")
    of_assets, counting = tracer.hops(nodes, "downstream"), dict[Node, Step]()
    for node in nodes:
        told = {hop.far for hop in of_columns[Node(node.asset, STAR)]}
        for hop in (hop for hop in of_assets[node] if hop.far not in told and Node(hop.far) in reached):
            counting[Node(hop.far)] = reached[Node(hop.far)]._replace(is_indirect=True)
    return counting | tracer.reach(counting, "downstream", passes=is_open)


def _findings(
    reached: Reached, sources: set[Node], targets: set[Node], with_columns: set[str]
) -> Iterator[tuple[Node, Finding]]:
    for node, step in reached.items():
        is_whole = node.column in (None, STAR) and node.asset in with_columns
        if node in targets or Node(node.asset) in targets or is_whole:
            path = path_to(node, reached)
            are_tables = Node(path[0].asset) in sources and Node(node.asset) in targets
            is_sure = (are_tables or not step.is_unplaced) and not (is_whole and node.column == STAR)
            how = "has its rows chosen by" if step.is_indirect and not node.column else "descends from"
            problem = f"{node} {how if is_sure else 'may take a value from'} {path[0]}"
            yield node, Finding(node.asset, problem, [*map(str, path)], is_sure)


class RuleResult(TypedDict):
    rule: str
    kind: str
    verdict: Verdict
    violations: list[Row]
    doubts: list[Row]
    assumed: list[str]
    gaps: list[Row]
    declared_at: str


def check(snapshot: Snapshot, rules: Iterable[Rule]) -> list[RuleResult]:
    snapshot.require_logs()
    rows: list[RuleResult] = []
    for rule in rules:
        try:
            judged = _judge(snapshot, rule.test)
        except (ConfigError, UnknownNameError) as error:
            raise ConfigError(f"{rule.where}, {rule.kind}: {error}") from None
        sure, unsure = ([f for f in sorted(judged.findings) if f.is_sure == wanted] for wanted in (True, False))
        unsure += (Finding(min(doubt.assets), str(doubt), []) for doubt in judged.doubted.doubts if not sure)
        verdict: Verdict = "fail" if sure else "inconclusive" if unsure else "pass"
        violations, doubts = (
            [dict(zip(Finding._fields[:3], f, strict=False)) for f in each] for each in (sure, unsure)
        )
        rows.append(
            {
                "rule": rule.name,
                "kind": rule.kind,
                "verdict": verdict,
                "violations": violations,
                "doubts": doubts,
                "assumed": judged.doubted.assumed,
                "gaps": judged.doubted.gaps,
                "declared_at": rule.where,
            }
        )
    return rows


def overall(rows: list[RuleResult]) -> Verdict:
    verdicts = {row["verdict"] for row in rows}
    return "fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"


def _judge(snapshot: Snapshot, test: Test) -> _Judged:
    match test:
        case NoPath():
            ends = (_nodes_meant(snapshot, each) for each in (test.source, test.target, test.except_through))
            return _no_path(snapshot, *ends, indirect=not test.values_only)
        case NoLeakage():
            labels, features, allowed = (
                _nodes_meant(snapshot, each) for each in (test.label, test.features, test.allow)
            )
            return _no_path(snapshot, labels, features - labels, allowed, indirect=True)
        case NoSharedUpstream():
            return _no_shared_upstream(snapshot, test)
        case Layers():
            return _layers(snapshot, test)
        case Critical():
            return _critical(snapshot, test)


def _no_shared_upstream(snapshot: Snapshot, test: NoSharedUpstream) -> _Judged:
    allowed = _assets_meant(snapshot, test.allow)

    def upstream(patterns: Collection[str]) -> tuple[set[Node], Reached]:
        starts = set(map(Node, _assets_meant(snapshot, patterns)))
        reached = snapshot.tracer.reach(starts, "upstream", passes=lambda near, hop, far: far.asset not in allowed)
        return {*starts, *reached}, reached

    (training, to_training), (testing, to_test) = upstream(test.training), upstream(test.test)
    shared = training & testing
    findings: list[Finding] = []
    for node in _first_among(shared, to_training) | _first_among(shared, to_test):  # what lies above says nothing new
        left, right = path_to(node, to_training), path_to(node, to_test)
        problem = f"{node} feeds both {left[0]} and {right[0]}"
        findings += (Finding(node.asset, problem, [*map(str, path[::-1])]) for path in (left, right) if len(path) > 1)
        findings += [Finding(node.asset, f"{node} is in both sets", [])] * (len(left) == len(right) == 1)
    return _Judged(findings, snapshot.doubts.of({node.asset for node in training | testing}, "sources"))


def _first_among(nodes: set[Node], reached: Reached) -> set[Node]:
    """Those of the nodes to which a walk came through no other of them."""
    behind: set[Node] = set()
    for node, step in sorted(reached.items(), key=lambda each: each[1].depth):
        if step.before in nodes or step.before in behind:
            behind.add(node)
    return nodes - behind


def _layers(snapshot: Snapshot, test: Layers) -> _Judged:
    allowed, level = _assets_meant(snapshot, test.allow), dict[str, int]()
    for index, patterns in enumerate(test.order):
        level |= dict.fromkeys(_assets_meant(snapshot, patterns).difference(level), index)
    names = [f"the layer of {patterns[0]}" for patterns in test.order]
    nodes = [Node(asset) for asset in level]
    hops, views = snapshot.tracer.hops(nodes, "upstream"), {asset for asset in level if snapshot.type(asset) == "view"}

    def violations(asset: str) -> Iterator[Finding]:
        own = level[asset]
        direct = {
            hop.far
            for hop in hops[Node(asset)]
            if not any(level.get(view) == own - 1 for view in _views_on(snapshot, Node(hop.far), hop))
        }
        for source in direct - allowed - snapshot.tracer.former_names(asset):
            other = level.get(source)
            if other != (own - 1 if own else None) and not (test.within and other == own):
                place = "in no layer" if other is None else "in its own layer" if other == own else f"in {names[other]}"
                yield Finding(asset, f"{asset} reads {source}, which is {place}", [source, asset])

    doubted = [snapshot.doubts.of(level, "sources"), snapshot.doubts.of_views({*level}, set(), views)]
    return _Judged([each for asset in level for each in violations(asset)], together(doubted))


def _critical(snapshot: Snapshot, test: Critical) -> _Judged:
    named = _assets_meant(snapshot, test.assets)
    assets = sorted(named - snapshot.absent)
    missing = named & snapshot.absent & (_assets_meant(snapshot, filter(is_literal, test.assets)) if assets else named)
    hops, fresh = (
        snapshot.tracer.hops(list(map(Node, assets)), "upstream"),
        freshness(snapshot, assets, test.fresh_within),
    )
    hidden = snapshot.doubts.of(assets, "sources")
    doubted = {asset for doubt in hidden.doubts for asset in doubt.assets}
    findings = [Finding(asset, f"{asset} is not there", []) for asset in missing]
    for asset in assets:
        if not snapshot.declared.stated_owner(asset):
            findings.append(Finding(asset, f"{asset} has no owner", []))
        if not hops[Node(asset)]:
            findings.append(Finding(asset, f"{asset} has no known upstream", [], asset not in doubted))
        if (status := fresh[asset].status) != "fresh":
            problem = f"{asset} {'is stale' if status == 'stale' else 'may be stale'}: {fresh[asset].reason}"
            findings.append(Finding(asset, problem, [], status == "stale" and asset not in doubted))
    # It claims that something is there, which a blind spot cannot undo.
    unsure = {finding.asset for finding in findings if not finding.is_sure}
    doubts = [doubt for doubt in hidden.doubts if doubt.kind == "gap" or doubt.assets & unsure]
    return _Judged(findings, Doubted(doubts, hidden.assumed, [gap for gap in hidden.gaps if gap["names"]]))
