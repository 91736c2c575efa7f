"""Inference beside three baselines, as the mean of five lakes that the model was not fitted on.

python benchmarks/inference/accuracy.py [CACHE]
"""

import sys
from collections import defaultdict

import pandas as pd
from baselines import METHODS, best_parents, value_sets
from in_process import KINDS, ages_of, lake_and_findings
from lakes import make_lake
from measures import measures, of_hints

from lineage_miner.inference.judging.circumstances import Circumstances
from lineage_miner.inference.judging.hints import hints_from

SEEDS = range(1001, 1006)


def up_to_twins(lake, found):
    """An oracle that knows every derivation, but names the oldest of the tables that match a child alike."""

    def likeness(child, parent):
        return {
            (
                (match.parent_rows, match.parent_width, match.is_grouped, match.share, match.is_exact),
                frozenset((link.source, link.target, link.changes) for link in match.links),
            )
            for match in found[child].matches
            if match.parent == parent
        }

    def named(child, parent):
        own, table = likeness(child, parent), lake[child]
        twins = [other for other in lake.keys() - table.parents if own and likeness(child, other) == own]
        return min([parent, *twins], key=lambda name: lake[name].created)

    names = {(parent, child): named(child, parent) for child in lake for parent in lake[child].parents}
    columns = {(names[parent, child], a, child, b) for child in lake for parent, a, b in lake[child].links}
    return {(name, child): 1 for (_, child), name in names.items()}, columns


def main(cache=None):
    results = defaultdict(list)
    for seed in SEEDS:
        for kind in KINDS:
            lake, found = lake_and_findings(kind, seed, cache)
            results[kind, "known", "Oracle, up to twins"].append(measures(lake, *up_to_twins(lake, found)))
            for label, ages in ages_of(lake, seed).items():
                hints = [hint._asdict() for hint in hints_from(found, Circumstances(ages), 0)]
                results[kind, label, "lineage-miner"].append(measures(lake, *of_hints(hints)))
        sets = value_sets(lake := make_lake(seed))
        for method, match in METHODS.items():
            pairs = match(sets)
            for label in ("known", "unknown"):
                edges = best_parents(lake, sets, pairs, ages=label == "known")
                results["lake", label, method].append(measures(lake, *edges))
    print(pd.DataFrame({key: pd.DataFrame(results[key]).mean() for key in sorted(results)}).T.round(3).to_string())
    for kind in KINDS:
        print(f"Table F1 by {kind}:", [round(each["tables F1"], 3) for each in results[kind, "known", "lineage-miner"]])


if __name__ == "__main__":
    main(*sys.argv[1:])
