"""Patterns over names: `*` stands for any text, `[*]` for a star, and letter case does not count."""

from __future__ import annotations

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate

_STAR = "[*]"


def escaped(name: str) -> str:
    """The pattern for this name and no other."""
    return name.replace("*", _STAR)


def is_literal(pattern: str) -> bool:
    return "*" not in pattern


def matches_everything(pattern: str) -> bool:
    return "*" in pattern and not pattern.strip("*.")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    plain = (re.sub(r"[?\[]", r"[\g<0>]", piece) for piece in pattern.split(_STAR))
    return re.compile(fnmatch.translate(_STAR.join(plain)))


def matches(patterns: Iterable[str], name: str | None) -> bool:
    """
    >>> matches(["bi_*"], "BI_SVC"), matches(["a[*]"], "ab"), matches(["q? [1]"], "Q? [1]"), matches(["*"], None)
    (True, False, True, True)
    """
    folded = (name or "").lower()
    return any(
        folded == pattern.lower() if is_literal(pattern) else _compiled(pattern.lower()).match(folded)
        for pattern in patterns
    )


def _bare(name: str) -> str:
    return name.lower().replace('"', "").replace("`", "")


def _parts(bare: str) -> list[str]:
    return [bare] if "/" in bare else bare.replace(":", ".").split(".")


def _starts(bare: str) -> list[int]:
    """Where what is left of a name starts, when none or some of its first parts are left out."""
    return [0, *accumulate(len(part) + 1 for part in _parts(bare)[:-1])]


class AssetNames:
    """Finds the assets that a pattern means. A name may leave out its first parts, if it then has one meaning."""

    def __init__(self, assets: Iterable[str]) -> None:
        self._all = [(_bare(asset), asset) for asset in assets]
        self._by_part: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for named in self._all:
            for part in {*_parts(named[0])}:
                self._by_part[part].append(named)
        self._locations = [named for named in self._all if "/" in named[0]]
        self._found: dict[str, frozenset[str]] = {}

    def find(self, pattern: str) -> frozenset[str]:
        """
        >>> names = AssetNames(["prod.gold.a", "dev.gold.a", "prod.raw.b"])
        >>> [sorted(names.find(pattern)) for pattern in ("PROD.gold.*", "raw.*", "gold.a")]
        [['prod.gold.a'], ['prod.raw.b'], []]
        """
        if pattern not in self._found:
            meanings = self.meanings(pattern)
            self._found[pattern] = frozenset(meanings[0] if len(meanings) == 1 else ())
        return self._found[pattern]

    def meanings(self, pattern: str) -> list[list[str]]:
        """The assets that it names in full; failing those, a list for each way of completing it."""
        bare = _bare(pattern)
        by_head: dict[str, list[str]] = defaultdict(list)
        for head, asset in self._ending_in(bare):
            by_head[head].append(asset)
        if not by_head and is_literal(bare) and bare.count(".") == 2 and "/" not in bare:
            by_head[""] = self._called(bare.partition(".")[2])  # from a log that names no database
        return list(filter(None, [by_head[""]] if "" in by_head else by_head.values()))

    def with_shortened(self, assets: set[str]) -> set[str]:
        """These, and the names that a log left incomplete and that could mean one of them.

        >>> sorted(AssetNames(["prod.gold.a", "gold.a", "a", "b"]).with_shortened({"prod.gold.a"}))
        ['a', 'gold.a', 'prod.gold.a']
        """
        tails = {bare[start:] for bare in map(_bare, assets) for start in _starts(bare)}
        return assets | {asset for bare, asset in self._all if bare in tails}

    def _called(self, bare: str) -> list[str]:
        return [asset for head, asset in self._ending_in(bare) if not head]

    def _ending_in(self, pattern: str) -> Iterator[tuple[str, str]]:
        """Each asset with a tail that matches, and what stands before that tail."""
        lists = [self._by_part.get(part, []) for part in _parts(pattern) if is_literal(part)]
        likely = min(lists, key=len, default=self._all)
        if is_literal(pattern):
            return ((bare[: -len(pattern)], asset) for bare, asset in likely if _has_tail(bare, pattern))
        # A star may stand for the slashes of a location, which is not in parts.
        likely = likely if likely is self._all else [*likely, *self._locations]
        match, first = _compiled(pattern).match, re.split(r"[*\[]", pattern)[0]
        return (
            (bare[:start], asset)
            for bare, asset in likely
            if first in bare
            for start in _starts(bare)
            if match(bare, start)
        )


def _has_tail(bare: str, tail: str) -> bool:
    return bare.endswith(tail) and len(bare) - len(tail) in _starts(bare)
