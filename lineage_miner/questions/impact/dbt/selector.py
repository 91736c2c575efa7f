"""The least that dbt must build again for a proposal to be in production."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from lineage_miner.declared.dbt import BUILT
from lineage_miner.declared.dbt_nodes import Project
from lineage_miner.questions.impact.dbt.nodes import Fates


def to_rebuild(project: Project, fates: Fates) -> set[str]:
    """The nodes that are edited or whose contents change. A view shows new contents without being built again."""
    chosen: set[str] = set()
    remade: set[str] = set()
    """Those, and the ephemeral models that stand for them."""
    for name in (name for name in fates.order if project.rows[name].kind in BUILT):
        row, fate = project.rows[name], fates.of.get(name)
        keeps_no_rows = row.materialized in ("view", "ephemeral")
        is_inlined = any(parent in remade and not project.rows[parent].asset for parent in row.parents)
        # Where views bind early, dbt drops those on a relation when it replaces it.
        is_dropped = project.dialect.views_bind_early and row.materialized != "table" and keeps_no_rows
        is_dropped = is_dropped and not remade.isdisjoint(row.parents)
        is_changed = fate and (fate.is_edited or fate.failure or (fate.changed and not keeps_no_rows))
        if is_changed or is_dropped or (is_inlined and row.materialized == "view"):
            remade.add(name)
            chosen.update([name] * bool(row.asset))
    return chosen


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
