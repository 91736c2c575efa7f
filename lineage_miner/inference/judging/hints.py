"""Findings to hints, each with its reasons in plain words. They name tables and columns, and count; never a value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from lineage_miner.inference.judging.ages import with_ages_checked
from lineage_miner.inference.judging.choosing import Choice, choose
from lineage_miner.inference.judging.circumstances import Circumstances
from lineage_miner.inference.judging.features import CHANGES, features_of
from lineage_miner.inference.judging.matches import Findings, Match
from lineage_miner.inference.judging.options import fitted_model, options_of
from lineage_miner.inference.judging.stories import Story
from lineage_miner.model import DAY, HOUR, MINUTE, Time
from lineage_miner.phrases import counted
from lineage_miner.store.hint_rows import ColumnHint, HintRow, RunnerUp

_RUNNERS_UP, _NAMED = 3, 5
_SUREST = 0.99
"""No benchmark shows more than this."""


def hints_from(found: Mapping[str, Findings], known: Circumstances, now: Time) -> list[HintRow]:
    model = fitted_model()
    known = with_ages_checked(found, known, model)
    hints = []
    for child, choice in sorted(choose(options_of(found, known), known, model).items()):
        story = choice.option.story
        for match in story.matches:
            direct = min(choice.confidence(match.parent, model), _SUREST)
            upstream = min(max(direct, choice.confidence(match.parent, model, "upstream")), _SUREST)
            links = [
                ColumnHint(each.source, each.target, each.how) for each in story.links[match.parent] if each.source
            ]
            evidence = [*_of_rows(story, match), *_of_columns(story, match), *_of_times(known, match.parent, child)]
            confidences = round(direct, 3), round(upstream, 3)
            since = Time(min(known.ages.get(child, now), now))
            told = _derivation(story, match), *confidences, sorted(links), evidence, _runners_up(choice)
            hints.append(HintRow(match.parent, child, "proposed", *told, since, None, None))
    return hints


def _runners_up(choice: Choice) -> list[RunnerUp]:
    others = [RunnerUp(parent, round(odds, 3)) for parent, odds in choice.odds.items() if parent not in choice.doubts]
    return sorted(others, key=lambda other: (-other.confidence, other.source))[:_RUNNERS_UP]


def _derivation(story: Story, match: Match) -> str:
    features, is_cut = features_of(story), story.child.rows < match.parent_rows
    steps = {
        "group-by": story.kind == "group",
        "union": story.kind == "union",
        "join": bool(story.partners),
        "deduplication": "deduplicated" in features,
        "filter or sample": story.kind == "rows" and is_cut and "deduplicated" not in features,
        "added rows": story.kind == "rows" and "more_rows" in features,
        "projection": story.kind == "rows" and "dropped_any" in features,
    }
    changes = {change for each in story.links[match.parent] for change in each.changes}
    names = [*(step for step, holds in steps.items() if holds), *(CHANGES[name] for name in CHANGES if name in changes)]
    added = ["added columns"] * bool(story.unexplained)
    return ", ".join(dict.fromkeys(name for name in (*names, *added) if name)) or "copy"


def _of_rows(story: Story, match: Match) -> Iterator[str]:
    parent, sizes = match.parent, f"It has {counted(story.child.rows, 'row')} and {match.parent} {match.parent_rows:,}."
    if match.is_grouped:
        keys = [each.target for each in match.links if each.how != "aggregation"]
        if match.has_key:
            yield f"It has one row for each {_listed(keys)}, with values that {parent} has."
        else:
            yield f"It has fewer rows than {parent} and the same totals, though a key is missing or hashed."
        checked = f"{match.found:,} of {counted(match.tested, 'subtotal')} that could be checked are those of {parent}."
        yield checked if match.found else "No subtotal could be confirmed, so only names link its other columns."
    elif match.is_exact:
        yield f"Checksums show that the linked columns hold the same values as in {parent}."
    elif not match.tested:
        yield f"No row could be checked in {parent}, so this rests on the columns' names and values."
    if match.is_partial:
        yield f"Only a part of {parent} was read. It has {match.found:,} of the rows; the others are not known."
    elif match.tested and not match.is_grouped:
        chance = f" Chance would do that at most once in 10^{min(int(match.bits * 0.3), 99)} times." * (match.bits >= 7)
        yield f"{match.found:,} of {counted(match.tested, 'row')} tested are in {parent}.{chance}"
    if match.was_edited and match.share < 1 and story.kind != "union":
        yield f"Other tables miss rows in {parent} too, so it has probably changed since."
    if story.kind == "union" and match in story.mains:
        parts, total = _listed([part.parent for part in story.mains]), sum(part.parent_rows for part in story.mains)
        yield f"It has {counted(story.child.rows, 'row')}, and {parts} have {total:,} together."
    else:
        yield sizes


def _of_columns(story: Story, match: Match) -> Iterator[str]:
    own = {each.target for each in story.links[match.parent]}
    others = [other.parent for other in (story.partners if match in story.mains else story.matches) if other != match]
    rest = f"; more come from {_listed(others)}" if others else ""
    yield f"{len(own)} of its {counted(len(story.child.operands), 'column')} come from {match.parent}{rest}."
    if story.unexplained:
        yield f"Nothing explains {_listed(sorted(story.unexplained))}."


def _of_times(known: Circumstances, parent: str, child: str) -> Iterator[str]:
    lead = known.lead(parent, child)
    if reader := known.readers.get((parent, child)):
        yield f"{reader} read {parent} just before it appeared."
    if lead > 0:
        units = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"))
        span = next((counted(lead // unit, name) for unit, name in units if lead >= unit), "under a minute")
        yield f"{parent} is older by {span}."
    else:
        why = f"{parent} looks younger, as after a rebuild" if lead else "Which is older is not known"
        yield f"{why}, so the direction is a guess from the values."


def _listed(names: list[str]) -> str:
    """
    >>> _listed(["a", "b", "c"]), _listed(list("abcdefg"))
    ('a, b and c', 'a, b, c, d, e and 2 more')
    """
    shown = [*names[:_NAMED], f"{len(names) - _NAMED} more"] if len(names) > _NAMED else names
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))
