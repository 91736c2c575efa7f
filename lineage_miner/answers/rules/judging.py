"""Each rule against the graph. A rule that nothing breaks passes only if no gap lies on its way."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lineage_miner.answers.freshness import freshness
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.answers.rules.file import Critical, Layers, NoLeakage, NoPath, NoSharedUpstream, Rule, Test
from lineage_miner.answers.rules.names import assets_meant, nodes_meant
from lineage_miner.errors import ConfigError, UnknownNameError
from lineage_miner.graph.names import Node
from lineage_miner.graph.walk import Hop, Reached, Row, path_to
from lineage_miner.model import STAR

Verdict = Literal["pass", "fail", "inconclusive"]


class Finding(NamedTuple):
    asset: str
    problem: str
    path: list[str]
    is_sure: bool = True


@dataclass
class _Judged:
    findings: list[Finding] = field(default_factory=list)
    gaps: list[Row] = field(default_factory=list)


def check(inquiry: Inquiry, rules: Iterable[Rule]) -> list[Row]:
    rows = []
    for rule in rules:
        try:
            judged = _judge(inquiry, rule.test)
        except UnknownNameError as error:
            raise ConfigError(f"{rule.where}, {rule.kind}: {error}") from None
        sure, unsure = ([f for f in sorted(judged.findings) if f.is_sure == wanted] for wanted in (True, False))
        verdict = "fail" if sure else "inconclusive" if unsure or judged.gaps else "pass"
        violations, doubts = (
            [dict(zip(Finding._fields[:3], f, strict=False)) for f in each] for each in (sure, unsure)
        )
        told = {"violations": violations, "doubts": doubts, "gaps": judged.gaps, "declared_at": rule.where}
        rows.append({"rule": rule.name, "kind": rule.kind, "verdict": verdict} | told)
    return rows


def overall(rows: list[Row]) -> Verdict:
    verdicts = {row["verdict"] for row in rows}
    return "fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"


def _judge(inquiry: Inquiry, test: Test) -> _Judged:
    match test:
        case NoPath():
            ends = (nodes_meant(inquiry, each) for each in (test.source, test.target, test.except_through))
            return _no_path(inquiry, *ends, indirect=not test.values_only)
        case NoLeakage():
            labels, features, allowed = (nodes_meant(inquiry, each) for each in (test.label, test.features, test.allow))
            return _no_path(inquiry, labels, features - labels, allowed, indirect=True)
        case NoSharedUpstream():
            return _no_shared_upstream(inquiry, test)
        case Layers():
            return _layers(inquiry, test)
        case Critical():
            return _critical(inquiry, test)


def _no_path(inquiry: Inquiry, sources: set[Node], targets: set[Node], gates: set[Node], *, indirect: bool) -> _Judged:
    def is_open(near: Node, hop: Hop, far: Node) -> bool:
        return far not in gates and Node(far.asset) not in gates

    # Edges between assets would pass by a column that is a gate, and say nothing of a column that is a target.
    by_column = not indirect or any(node.column for node in (*targets, *gates))
    starts = {Node(node.asset, STAR) if by_column and not node.column else node for node in sources - gates}
    reached = inquiry.tracer.reach(starts, "downstream", indirect=indirect, passes=is_open)
    with_columns = {node.asset for node in targets if node.column}
    found: dict[Node, Finding] = {}
    for node, step in sorted(reached.items(), key=lambda each: (each[1].is_unplaced, each[1].depth, str(each[0]))):
        is_whole = node.column in (None, STAR) and node.asset in with_columns
        if node in targets or Node(node.asset) in targets or is_whole:
            path = path_to(node, reached)
            is_sure = not step.is_unplaced or (Node(path[0].asset) in sources and Node(node.asset) in targets)
            is_sure = is_sure and not (is_whole and node.column == STAR)
            how = (
                "may take a value from"
                if not is_sure
                else "has its rows chosen by"
                if step.is_indirect and not node.column
                else "descends from"
            )
            found[node] = Finding(node.asset, f"{node} {how} {path[0]}", _names(path), is_sure)
    above = inquiry.tracer.reach({Node(node.asset) for node in targets}, "upstream", passes=is_open)
    on_the_way = {node.asset for node in (*starts, *reached, *targets, *above)}
    of_columns = by_column or any(node.column for node in sources)
    return _Judged(list(found.values()), inquiry.doubts.about(on_the_way, columns=of_columns, reads=False))


def _no_shared_upstream(inquiry: Inquiry, test: NoSharedUpstream) -> _Judged:
    allowed = assets_meant(inquiry, test.allow)

    def upstream(patterns: Collection[str]) -> tuple[set[Node], Reached]:
        starts = set(map(Node, assets_meant(inquiry, patterns)))
        reached = inquiry.tracer.reach(starts, "upstream", passes=lambda near, hop, far: far.asset not in allowed)
        return {*starts, *reached}, reached

    (training, to_training), (testing, to_test) = upstream(test.training), upstream(test.test)
    shared = training & testing
    findings: list[Finding] = []
    for node in shared:
        left, right = path_to(node, to_training), path_to(node, to_test)
        if shared.isdisjoint(left[:-1]) or shared.isdisjoint(right[:-1]):  # what lies above it says nothing new
            problem = f"{node} feeds both {left[0]} and {right[0]}"
            findings += (Finding(node.asset, problem, _names(path[::-1])) for path in (left, right) if len(path) > 1)
            findings += [Finding(node.asset, f"{node} is in both sets", [])] * (len(left) == len(right) == 1)
    return _Judged(findings, inquiry.doubts.about({node.asset for node in training | testing}, reads=False))


def _layers(inquiry: Inquiry, test: Layers) -> _Judged:
    allowed, level = assets_meant(inquiry, test.allow), dict[str, int]()
    for index, patterns in enumerate(test.order):
        level = dict.fromkeys(assets_meant(inquiry, patterns), index) | level
    names = [f"the layer of {patterns[0]}" for patterns in test.order]
    nodes = [Node(asset) for asset in level]
    hops = inquiry.tracer.hops(nodes, "upstream")

    def violations(asset: str) -> Iterator[Finding]:
        own = level[asset]
        for source in {hop.far for hop in hops[Node(asset)]} - allowed - inquiry.tracer.former_names(asset):
            other = level.get(source)
            if other != (own - 1 if own else None) and not (test.within and other == own):
                place = "in no layer" if other is None else "in its own layer" if other == own else f"in {names[other]}"
                yield Finding(asset, f"{asset} reads {source}, which is {place}", [source, asset])

    return _Judged([each for asset in level for each in violations(asset)], inquiry.doubts.about(level, reads=False))


def _critical(inquiry: Inquiry, test: Critical) -> _Judged:
    named = assets_meant(inquiry, test.assets)
    assets = sorted(named - inquiry.absent)
    if not assets:
        return _Judged([Finding(asset, f"{asset} is not there", []) for asset in named])
    hops, fresh = (
        inquiry.tracer.hops(list(map(Node, assets)), "upstream"),
        freshness(inquiry, assets, test.fresh_within),
    )
    gaps = inquiry.doubts.about(assets, reads=False)
    doubted = {asset for gap in gaps for asset in gap["names"] or assets}
    findings = []
    for asset in assets:
        if not inquiry.owner(asset):
            findings.append(Finding(asset, f"{asset} has no owner", []))
        if not hops[Node(asset)]:
            findings.append(Finding(asset, f"{asset} has no known upstream", [], asset not in doubted))
        if (status := fresh[asset].status) != "fresh":
            problem = f"{asset} {'is stale' if status == 'stale' else 'may be stale'}: {fresh[asset].reason}"
            findings.append(Finding(asset, problem, [], status == "stale" and asset not in doubted))
    return _Judged(findings, [gap for gap in gaps if gap["names"]])


def _names(path: list[Node]) -> list[str]:
    return [str(node) for node in path]
