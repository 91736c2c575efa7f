"""How the columns of two relations come together: joins and set operations."""

from __future__ import annotations

from lineage_miner.effects.queries import Join, Union
from lineage_miner.model import STAR, Reason
from lineage_miner.replay.binding.rows import Column, Columns, Rows, all_origins, merged, passed, without
from lineage_miner.replay.binding.scope import Findings, Scope


def join_into(scope: Scope, right: Rows, join: Join) -> None:
    """Add a relation to the rows of a scope."""
    left, findings = scope.rows, scope.findings
    left.origins |= right.origins
    left.sources += right.sources
    left.unlisted.extend(right.unlisted.all)
    if join.side == "shadow":
        replacing = {column.name: column for column in right.columns.all}
        left.columns = Columns(replacing.get(column.name, column) for column in left.columns.all)
        left.unlisted.extend(right.columns.all)
        return
    keys = _natural_keys(left, right, findings) if join.natural else list(join.using)
    if not keys:
        left.columns.extend(right.columns.all)
        return
    shared = {}
    for key in keys:
        sides = [findings.read(scope.among(rows.columns, key), "join") for rows in (left, right)]
        left.origins |= passed(all_origins(sides), "join", text=f"using ({key})")
        shared[key] = merged(key, {"right": sides[1:], "full": sides}.get(join.side, sides[:1]))
    if findings.dialect.name == "mysql":  # in the order of the first table, which a RIGHT JOIN makes the second
        first = [column.name for column in (right if join.side == "right" else left).columns.all]
        shared = dict(sorted(shared.items(), key=lambda pair: first.index(pair[0]) if pair[0] in first else 0))
    ours, theirs = without(left.columns.all, keys), without(right.columns.all, keys)
    if findings.dialect.name == "mysql" and join.side == "right":
        ours, theirs = theirs, ours
    if findings.dialect.using_columns_come_first or left.columns.open:
        left.columns = Columns([*shared.values(), *ours, *theirs])
    else:
        left.columns = Columns([*(shared.get(column.name or "", column) for column in left.columns.all), *theirs])


def _natural_keys(left: Rows, right: Rows, findings: Findings) -> list[str]:
    if left.columns.open or right.columns.open:
        findings.gap(Reason.UNKNOWN_SCHEMA, "the keys of a NATURAL join")
    names = [column.name for column in left.columns.all]
    return [name for name in names if name and name != STAR and right.columns.named(name)]


def union_of(branches: list[Rows], union: Union, findings: Findings) -> Rows:
    rows = Rows(origins=(origin for branch in branches for origin in branch.origins))
    findings.spend(sum(len(branch.columns.all) for branch in branches))
    if union.compares:
        rows.origins |= passed(all_origins(c for branch in branches for c in branch.columns.all), union.compares)
    if union.match == "filter":
        rows.columns.extend(branches[0].columns.all)
    elif union.match == "position":
        _by_position(branches, rows, findings)
    else:
        _by_name(branches, union, rows)
    return rows


def known_width(columns: list[Column]) -> int:
    """How many columns stand in a known place."""
    return next((index for index, column in enumerate(columns) if column.name == STAR), len(columns))


def _by_position(branches: list[Rows], rows: Rows, findings: Findings) -> None:
    first = branches[0].columns.all
    stacks: list[list[Column]] = [[column] for column in first]
    for branch in branches[1:]:
        columns = branch.columns.all
        width = min(known_width(first), known_width(columns))
        if branch.columns.open or branches[0].columns.open:
            findings.gap(Reason.UNKNOWN_SCHEMA, "columns that a UNION pairs by position")
            if [column.name == STAR for column in columns] == [column.name == STAR for column in first]:
                width = len(first)
            rows.origins |= passed(all_origins(columns[width:]), "unplaced")
        for stack, column in zip(stacks[:width], columns, strict=False):
            stack.append(column)
    rows.columns.extend(merged(stack[0].name, stack)._replace(excluded=stack[0].excluded) for stack in stacks)


def _by_name(branches: list[Rows], union: Union, rows: Rows) -> None:
    naming = branches if union.match == "any_name" else branches[:1]
    for name in dict.fromkeys(column.name for branch in naming for column in branch.columns.all):
        if name is None:
            continue
        if name == STAR:
            found = [branch.columns.open for branch in branches]
        else:
            found = [b.columns.named(name) or [c.called(name) for c in b.columns.could_hold(name)] for b in branches]
        if union.match != "shared_names" or all(found):
            rows.columns.extend([merged(name, [column for columns in found for column in columns])])
