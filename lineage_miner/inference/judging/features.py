"""What the model weighs of a story: the steps that it needs, and the flaws that it leaves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import log, log1p

from lineage_miner.inference.judging.matches import Match
from lineage_miner.inference.judging.rows import FEW_ROWS, LEAST_BITS, SURE_BITS
from lineage_miner.inference.judging.stories import Story

Features = dict[str, float]
_Told = Iterator[tuple[str, float]]

CHANGES = {
    "renamed": "rename",
    "name_shortened": None,
    "retyped": "cast",
    "narrowed": None,
    "respelt": "change of case or spacing",
    "more_spellings": "change of case or spacing",
    "less_tidy": None,
    "edited": "edited values",
    "overwritten": "edited values",
    "hashed": "hashed key",
    "unhashed": None,
    "recoded": "computed column",
    "computed": "computed column",
    "guessed": None,
}
"""What can happen to a column, and what a hint calls it."""
_NEW_NAME = 12
_STEPS = (
    *((name,) for name in ("renamed", "retyped", "hashed", "dropped_any")),
    ("respelt", "more_spellings"),
    ("edited", "overwritten"),
    ("computed", "recoded", "unexplained_any", "made_up"),
    ("filtered", "sampled", "deduplicated", "more_rows", "parts_cut", "keys_missing", "main_cut"),
)


def features_of(story: Story) -> Features:
    features: Features = defaultdict(float, {story.kind: 1})
    for name, value in (*_of_columns(story), *(told for part in _PARTS[story.kind] for told in part(story))):
        features[name] += value
    steps = sum(any(features[name] for name in step) for step in _STEPS) + (story.kind != "rows")
    features |= {"no_step": steps == 0, "two_steps": steps > 1, "three_steps": steps > 2}
    return {name: float(value) for name, value in features.items() if value}


def _of_columns(story: Story) -> _Told:
    unexplained = story.unexplained.difference(story.child.made_up)
    yield "made_up", log1p(len(story.unexplained - unexplained))
    yield "unexplained_any", bool(unexplained)
    yield "unexplained", log1p(len(unexplained))
    yield "unexplained_share", len(unexplained) / len(story.child.operands)
    yield "conflicts", log1p(story.matches[0].conflicts) if not story.partners else 0
    changed = defaultdict(set)
    for each in (each for links in story.links.values() for each in links):
        for change in each.changes:
            changed[change].add(each.target)
    renamed = [each for links in story.links.values() for each in links if "renamed" in each.changes]
    yield "renamed_by", log1p(sum(_distance(each.source, each.target) for each in renamed) / max(len(renamed), 1))
    for change, columns in changed.items():
        yield change, 1
        yield f"{change}_columns", log(len(columns))


def _distance(old: str, new: str) -> int:
    """The letters added to a name, or all those of the new name where the old one is lost."""
    return len(new) - len(old) if old.lower() in new.lower() else max(len(new), _NEW_NAME)


def _of_rows(story: Story) -> _Told:
    main, links = story.matches[0], story.links[story.parents[0]]
    dropped = max(main.parent_width - len({each.source for each in links}), 0)
    yield "dropped_any", bool(dropped)
    yield "dropped", log1p(dropped)
    yield "reordered", _is_reordered(story, main.parent)
    is_excused = all(match.was_edited for match in story.matches if match.share < 1)
    if story.kind == "union":
        is_excused = any(match.was_edited for match in story.matches)
    yield "missing_any", story.share < 1 and not is_excused
    yield "missing_since" if is_excused else "missing", log1p(100 * (1 - story.share))
    yield "grown", any(match.rows_added for match in story.matches)
    yield "weak", max(map(_weakness, story.mains))
    yield "untested", min(match.tested for match in story.matches) < FEW_ROWS and not main.is_exact


def _weakness(match: Match) -> float:
    return log(max(4 * LEAST_BITS / max(match.bits, 1), 1))


def _is_reordered(story: Story, parent: str) -> bool:
    places = {
        each.target: each.place for each in story.links[parent] if not each.changes & {"computed", "recoded", "hashed"}
    }
    return any(a > b for a, b in pairwise(places[name] for name in story.child.operands if name in places))


def _of_main_rows(story: Story) -> _Told:
    main, rows = story.matches[0], story.child.rows
    yield "inexact", rows == main.parent_rows and not main.is_exact and not main.was_edited
    yield "more_rows", rows > main.parent_rows
    yield "repeated", main.repeated > 0.005
    if rows >= main.rows_then:
        return
    if main.is_deduplicated or main.covered == 1:
        how = "deduplicated"
    elif story.kind == "join":  # an inner join drops rows by itself, but all those of a key
        how = "join_cuts_rows" if main.is_filter else "main_cut"
    else:
        how = "filtered" if main.is_filter else "sampled"
    yield how, 1
    yield f"{how}_by", log(main.rows_then / rows)


def _of_partners(story: Story) -> _Told:
    if not story.partners:
        return
    numbers = {partner.parent: number for number, partner in enumerate(story.partners, 1)}
    owners = {
        each.target: numbers.get(parent, 0)
        for parent, links in story.links.items()
        for each in links
        if "computed" not in each.changes
    }
    sides = [owners[name] for name in story.child.operands if name in owners]
    yield "sides_mixed", sum(a != b for a, b in pairwise(sides)) > len(story.partners)
    yield "main_not_first", sides[0] > 0
    yield "more_partners", len(story.partners) - 1
    yield "union_joined", story.kind == "union"
    is_cut = story.child.rows < sum(main.rows_then for main in story.mains)
    for partner in story.partners:
        yield "partner_weak", _weakness(partner)
        yield "partner_without_key", not partner.has_key
        yield "partner_rows", log(max(partner.parent_rows / story.child.rows, 1)) / 10 + log(partner.parent_rows) / 10
        yield "partner_unused", -log(max(partner.covered, 0.01)) * is_cut
        yield "partner_unjoined", partner.unjoined > 0
        yield "partner_dropped_any", partner.parent_width > len(partner.links)
        yield "partner_dropped", log1p(max(partner.parent_width - len(partner.links), 0))
        yield "partner_overlaps", log(max(len(partner.links) - len(story.links[partner.parent]), 1))
        yield "partner_reordered", _is_reordered(story, partner.parent)


def _of_parts(story: Story) -> _Told:
    parts, rows = story.mains, story.child.rows
    totals = sum(part.parent_rows for part in parts), sum(part.rows_then for part in parts)
    is_grown = story.has_a_grown_part and not story.adds_up
    yield "parts", log(len(parts) - 1)
    yield "part_grown" if is_grown else "parts_differ_in_sum", not story.adds_up
    yield "parts_exceed", min(abs(log(total / rows)) for total in totals)
    yield "parts_cut", min(part.covered * part.parent_rows / part.rows_then for part in parts) < 0.9
    yield "parts_overlap", sum(part.share for part in parts) > 1.1
    yield "parts_differ_in_width", len({part.parent_width for part in parts}) > 1
    changes = {frozenset((each.target, each.changes) for each in story.links[part.parent]) for part in parts}
    yield "parts_changed_unlike", len(changes) > 1


def _of_groups(story: Story) -> _Told:
    [match] = story.matches
    # A mean over two keys cannot be held against a subtotal over one.
    is_finer = sum(each.how != "aggregation" for each in match.links) > 1
    excuse = "_since" if match.was_edited or match.rows_added else "_finer" if is_finer else ""
    yield "subtotals_found", log(max(match.found, 1))  # any two tables of one size share one
    yield f"subtotals_missing{excuse}", 1 - match.share
    yield "subtotals_missing_any", match.share < 1 and not excuse
    yield "subtotals_none", match.found < 2
    yield "guessed_unrenamed", any("guessed" in each.changes and each.source == each.target for each in match.links)
    yield "keys_missing", match.covered < 0.98
    yield "keys_missing_by", -log(max(match.covered, 1e-3))
    by_rows = (other for other in story.child.matches if other.parent == match.parent and not other.is_grouped)
    yield "extremes_found", any(other.share > 0.97 and other.bits > SURE_BITS for other in by_rows)
    yield "barely_grouped", -log(1 - story.child.rows / match.parent_rows)
    yield "same_columns", log1p(sum(each.how == "aggregation" and each.source == each.target for each in match.links))
    yield "key_dropped", not match.has_key
    yield "group_width", log(match.parent_width)


_PARTS = {
    "rows": (_of_rows, _of_main_rows),
    "join": (_of_rows, _of_main_rows, _of_partners),
    "union": (_of_rows, _of_parts, _of_partners),
    "group": (_of_groups,),
}
