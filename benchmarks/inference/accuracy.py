"""Inference beside three baselines, as the mean of five lakes that the model was not fitted on.

python benchmarks/inference/accuracy.py [CACHE]
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from baselines import METHODS, best_parents, value_sets
from in_process import lake_and_findings
from lakes import make_lake
from measures import measures, of_hints

from lineage_miner.inference.judging.choosing import Circumstances
from lineage_miner.inference.judging.hints import hints_from
from lineage_miner.model import DAY

SEEDS = range(701, 706)


def ages_of(lake, seed):
    ages, rng = {name: table.created * 10**6 for name, table in lake.items()}, np.random.default_rng(seed)
    rebuilt = {name: max(ages.values()) + DAY * int(rng.integers(1, 30)) for name in ages if rng.random() < 0.2}
    return {"known": ages, "unknown": {}, "a fifth reset": ages | rebuilt}


def share_with_twins(lake, found):
    """Of the true edges, those where another older table matches the child just as the parent does."""

    def likeness(match):
        links = {(link.target, link.changes) for link in match.links}
        return match.parent_rows, match.is_grouped, match.share, match.is_exact, links

    def has_twin(parent, child):
        older = [match for match in found[child].matches if lake[match.parent].created < lake[child].created]
        own = [likeness(match) for match in older if match.parent == parent]
        return any(likeness(match) in own for match in older if match.parent not in lake[child].parents)

    return np.mean([has_twin(parent, child) for child in lake for parent in lake[child].parents])


def main(cache=None):
    results, twins = defaultdict(list), []
    for seed in SEEDS:
        lake, found = make_lake(seed), lake_and_findings(seed, cache)[1]
        twins.append(share_with_twins(lake, found))
        for label, ages in ages_of(lake, seed).items():
            hints = [hint._asdict() for hint in hints_from(found, Circumstances(ages), 0)]
            results[label, "lineage-miner"].append(measures(lake, *of_hints(hints)))
        sets = value_sets(lake)
        for method, match in METHODS.items():
            pairs = match(sets)
            for label in ("known", "unknown"):
                results[label, method].append(measures(lake, *best_parents(lake, sets, pairs, ages=label == "known")))
    print(pd.DataFrame({key: pd.DataFrame(results[key]).mean() for key in sorted(results)}).T.round(3).to_string())
    print("Table F1 by lake:", [round(each["tables F1"], 3) for each in results["known", "lineage-miner"]])
    print(f"True parents with a twin: {np.mean(twins):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
