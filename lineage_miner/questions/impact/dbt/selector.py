"""The least that dbt must build again for a proposal to be in production."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from lineage_miner.declared.dbt import BUILT
from lineage_miner.declared.dbt_nodes import Project
from lineage_miner.questions.impact.dbt.nodes import Fates


def to_rebuild(project: Project, fates: Fates, moved: Collection[str]) -> set[str]:
    """The nodes that are new, edited or moved, or whose contents change. A view shows new contents by itself."""
    remade: set[str] = set()
    for name in (name for name in fates.order if project.rows[name].kind in BUILT):
        row, fate = project.rows[name], fates.of.get(name)
        keeps_no_rows = row.materialized in ("view", "ephemeral")
        # A view has its parents' names and its ephemeral parents' SQL. One that binds early goes with a rebuilt parent.
        is_outdated = keeps_no_rows and any(
            parent in remade and (project.dialect.views_bind_early or parent in moved or not project.rows[parent].asset)
            for parent in row.parents
        )
        is_changed = fate and (fate.is_edited or fate.failure or (fate.changed and not keeps_no_rows))
        if is_changed or is_outdated or name in moved:
            remade.add(name)
    return {name for name in remade if project.rows[name].asset}


def selector(project: Project, order: list[str], chosen: Collection[str]) -> str | None:
    """What `dbt build --select` takes for some nodes. `name+` stands for a node with all that is built from it."""
    children = defaultdict(list)
    for name in (name for name in order if project.rows[name].kind in BUILT):
        for parent in project.rows[name].parents:
            children[parent].append(name)
    whole: set[str] = set()
    for name in reversed(order):
        if (name in chosen or not project.rows[name].asset) and whole.issuperset(children[name]):
            whole.add(name)
    names, covered = [], set[str]()
    for name in order:
        node = project.nodes[name]
        if name in chosen and name not in covered:
            version = "" if node.version is None else f".v{node.version}"
            names.append(node.name + version + "+" * (name in whole and bool(children[name])))
        if name in covered or (name in chosen and name in whole):
            covered.update(children[name])
    return " ".join(sorted(names)) or None
