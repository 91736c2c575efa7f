"""`impact`: what a change to some names, or some SQL that has not run yet, would reach."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from lineage_miner.core.errors import ConfigError
from lineage_miner.graph.fields import node_or_field
from lineage_miner.graph.names import Node
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.questions.impact.dependents import KnockOn, Successors
from lineage_miner.questions.impact.objects import Objects, Operation
from lineage_miner.questions.impact.reach import Impact, Proposal, impact, in_order

_VERBS = (
    "alter begin call comment copy create declare delete deny do drop execute grant insert merge remove rename replace "
    "restore revoke select set truncate undrop update use with"
)
_STATEMENT = re.compile(rf"\s*(?:--|/\*|(?:{'|'.join(_VERBS.split())})[\s;])", re.IGNORECASE)


def impact_of(
    snapshot: Snapshot,
    subjects: Sequence[str | os.PathLike[str]],
    dialect: str | None = None,
    database: str | None = None,
    schema: str | None = None,
    base: str | os.PathLike[str] | None = None,
) -> Impact:
    """The impact of changing some assets and columns, or of running some SQL, files of it, or dbt projects."""
    snapshot.require_logs()
    code = [_as_code(subject) for subject in subjects]
    if not subjects or len({each is None for each in code}) > 1:
        raise ConfigError("Give either names of assets and columns, or SQL and files of it.")
    manifests = [each for each in code if isinstance(each, Path) and _may_be_a_manifest(each)]
    if base is not None and len(manifests) != 1:
        raise ConfigError("--base names the manifest that one other dbt manifest is held against. Give that one too.")
    if code[0] is None:
        named = dict(node_or_field(snapshot, str(name)) for name in subjects)
        found = _impact_of_names(snapshot, named)
        found.doubts += filter(None, named.values())
        return found

    from lineage_miner.questions.impact.dbt.review import impact_of_manifest  # with the SQL parser: slow
    from lineage_miner.questions.impact.proposals import impact_of_code, proposed_code

    parts = [impact_of_manifest(snapshot, each, None if base is None else Path(base), dialect) for each in manifests]
    if sql := [each for each in code if each and each not in manifests]:
        parts.append(impact_of_code(snapshot, proposed_code(snapshot, sql, dialect, database, schema)))
    return reduce(_both, parts)


def _both(first: Impact, second: Impact) -> Impact:
    """The impact of two proposals that do not bear on each other."""

    def joined(name: str) -> Any:
        one, other = getattr(first, name), getattr(second, name)
        if isinstance(one, list):
            return one + [each for each in other if each not in one]
        return (" and " if name == "base" else " ").join(dict.fromkeys(filter(None, (one, other)))) or None

    both = Impact(**{name: joined(name) for name in vars(first)})
    return replace(both, affected=in_order(both.affected))


def _may_be_a_manifest(path: Path, *, by_name: bool = True) -> bool:
    from lineage_miner.declared.code import is_manifest  # which is slow to import

    return is_manifest(path) or (by_name and path.suffix.lower() == ".json")


def _impact_of_names(snapshot: Snapshot, nodes: Collection[Node]) -> Impact:
    """What depends on some nodes. Where nothing reads them, that includes the writers that a drop would break."""
    objects = Objects(snapshot)
    nodes = [*nodes, *objects.run([Operation("drop", node) for node in nodes])]
    dependents = objects.dependents(nodes)
    for asset, column in (node for node in nodes if node.column and snapshot.type(node.asset) == "table"):
        database = snapshot.doubts.databases.of(asset)
        dependents += objects.last_column(asset, [str(column)], database.dialect) if database.engine else ()
    knock_on = KnockOn(snapshot, Successors(()), objects)
    knock_on.follow_objects(dependents, {})
    proposal = Proposal(
        failing=[*knock_on.failing], held=nodes, dependents=dependents, parents=objects.losing_rows(nodes)
    )
    if (found := impact(snapshot, nodes, proposal)).affected:
        return found
    knock_on.follow_objects((), proposal.parents)
    for node in nodes:
        knock_on.follow(node, "dropped")
    found = impact(snapshot, nodes, proposal._replace(failing=knock_on.failing)) if knock_on.failing else found
    found.doubts[:0] = dict.fromkeys(knock_on.doubts)
    return found


def _as_code(subject: str | os.PathLike[str]) -> str | Path | None:
    """The subject as SQL or a path, or None for a name. A folder needs a slash, since a table may have its name."""
    if not isinstance(subject, str):
        return Path(subject)
    if _STATEMENT.match(subject):
        return subject
    is_file = subject.lower().endswith((".sql", "manifest.json")) and ":/" not in subject
    is_file = is_file or (os.path.isfile(subject) and _may_be_a_manifest(Path(subject), by_name=False))  # noqa: PTH113
    return Path(subject) if is_file or (os.sep in subject and os.path.isdir(subject)) else None  # noqa: PTH112
