"""The features of a story that come from the other tables that match its child."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from math import log, log1p

from lineage_miner.inference.judging.circumstances import Circumstances
from lineage_miner.inference.judging.features import Features
from lineage_miner.inference.judging.matches import Findings, Link, Match
from lineage_miner.inference.judging.rows import FEW_ROWS, LEAST_BITS
from lineage_miner.inference.judging.stories import Story, bits_of


class Rivals:
    def __init__(self, child: Findings, found: Mapping[str, Findings], known: Circumstances) -> None:
        earlier = [match for match in child.matches if known.lead(match.parent, child.table) >= 0]
        self._child = child
        self._holders = [m for m in earlier if not m.is_grouped and m.share > 0.97 and m.bits >= LEAST_BITS]
        self._undiminished = {
            (holder.parent, match.parent)
            for holder in self._holders
            for match in (found[holder.parent].matches if holder.parent in found else ())
            if match.covered == 1 and not match.is_grouped
        }
        """Pairs of a holder and a table whose every row it has, if fewer times."""
        self._complete = [match for match in self._holders if len(match.links) == len(child.operands)]
        self._parts = [m for m in earlier if not m.is_grouped and m.share < 1 and m.bits >= LEAST_BITS]
        self._supplied = {each.target for match in self._holders for each in match.links}
        summed = (m for m in earlier if m.is_grouped and m.share > 0.9 and len(m.links) == len(child.operands))
        self._summed = {each.target for match in summed for each in match.links if "guessed" not in each.changes}
        self._best_names: dict[str, int] = {}
        for each in (each for match in earlier for each in (*match.links, *match.derived)):
            self._best_names[each.target] = max(self._best_names.get(each.target, 0), _letters_kept(each))

    def features(self, story: Story) -> Features:
        return {name: float(value) for name, value in self._told(story) if value}

    def _told(self, story: Story) -> Iterator[tuple[str, float]]:
        yield "summed_elsewhere", bool(self._summed & story.unexplained)
        made = (each for links in story.links.values() for each in links if _takes_a_name(each))
        yield "named_elsewhere", any(_letters_kept(each) < self._best_names.get(each.target, 0) for each in made)
        if story.kind == "group":
            return
        linked = {each.target for match in story.matches for each in match.links}
        yield "supplied_elsewhere", bool(self._supplied - linked)
        if story.kind != "rows":
            yield "one_table_holds_it", bool(self._complete)
            yield "one_table_equals_it", any(match.rows_then == self._child.rows for match in self._complete)
        if story.kind == "union" and not story.adds_up:
            yield "part_looser", max(map(self._part_looseness, story.mains))
        if story.kind != "union":
            yield "looser", self._looseness(story.matches[0])
            yield "rest_held_elsewhere", any(_has_the_rest(other, story.matches[0]) for other in self._parts)
        if story.kind == "join" and self._child.rows < story.matches[0].rows_then:
            yield "partner_looser", max(map(self._partner_looseness, story.partners))

    def _looseness(self, main: Match) -> float:
        """A sample does not fall within a smaller table by chance."""
        rows = self._child.rows
        if main.is_filter or main.is_deduplicated or main.rows_then <= rows:
            return 0
        others = (m for m in self._holders if (m.parent, main.parent) not in self._undiminished)
        sizes = (m.parent_rows for m in others if rows < m.parent_rows and len(m.links) >= len(main.links))
        return _surprise(rows, main.rows_then, sizes)

    def _part_looseness(self, part: Match) -> float:
        others = (m for m in self._parts if len(m.links) >= len(part.links) and _has_the_rows_of(m, part))
        sizes = (m.parent_rows for m in others if m.covered < 1)
        return _surprise(part.share * self._child.rows, part.rows_then, sizes)

    def _partner_looseness(self, partner: Match) -> float:
        """Nor do the keys that a join has kept."""
        targets = {each.target for each in partner.links}
        others = (m for m in self._holders if m.has_key and not m.unjoined and m.covered > partner.covered)
        sizes = (m.parent_rows for m in others if targets <= {each.target for each in m.links})
        return _surprise(partner.covered * partner.parent_rows, partner.rows_then, sizes)


def _surprise(drawn: float, rows: int, smaller: Iterable[int]) -> float:
    return log1p(min(drawn * log(rows / min([rows, *smaller])), 20))


def _has_the_rows_of(one: Match, other: Match) -> bool:
    """Whether every row of the child that is in the other parent is in this one too, as far as both can tell."""
    comparable = bits_of(other.found_rows) & bits_of(one.tested_rows)
    return comparable.bit_count() >= FEW_ROWS and not comparable & ~bits_of(one.found_rows)


def _has_the_rest(part: Match, main: Match) -> bool:
    """Whether it has just the rows that the main parent lacks, as a small part of a union would."""
    lacking = bits_of(main.tested_rows) & ~bits_of(main.found_rows)
    return lacking > 0 and part.share < 0.5 and bits_of(part.found_rows) & bits_of(main.tested_rows) == lacking


def _takes_a_name(link: Link) -> bool:
    return link.source != link.target and (link.how == "aggregation" or "hashed" in link.changes)


def _letters_kept(link: Link) -> int:
    """`sum_net_price` comes from `net_price` rather than from `price`."""
    return len(link.source) if _takes_a_name(link) and link.source in link.target else 0
