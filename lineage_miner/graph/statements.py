"""Comparing two masked statements."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import SequenceMatcher

_WORD = re.compile(r"\s*(?:\w+|\S)")
_NAME = re.compile(r"""[^\W\d][\w$]*|"[^"]*"|`[^`]*`|'[^']*'""")
_CONTEXT = 5
_MOST_WORDS_ALIGNED = 1000
"""Aligning takes quadratic time. A longer stretch between the first and last difference counts as one."""

_Difference = tuple[slice, slice]


def differ_only_in_digits(before: str, after: str) -> bool:
    """As when a job names its tables after the day or the run.

    >>> differ_only_in_digits("from t_0301 group by 1", "from t_0302 group by 1")
    True
    >>> differ_only_in_digits("from t group by 1", "from t group by 2")
    False
    """
    return len({_NAME.sub(lambda name: re.sub(r"\d+", "0", name[0]), text) for text in (before, after)}) == 1


def only_adds(before: str, after: str, columns: Collection[str]) -> bool:
    """Whether all that is new in the second are items of a list, each of which ends with one of these columns.

    >>> only_adds("select a from t", "select a, x + y as b from t", ["b"])
    True
    >>> only_adds("select a from t", "select a, b from t where b", ["b"])
    False
    """
    old, new = ([word.strip().lower() for word in _WORD.findall(text)] for text in (before, after))
    names = {column.lower() for column in columns}

    def is_item(words: list[str]) -> bool:
        bare = [word for word in words if word not in ',"`[]']
        return "," in (words[0], words[-1]) and bool(bare) and bare[-1] in names

    return all(not old[was] and is_item(new[now]) for was, now in _differences(old, new))


def excerpts(before: str, after: str) -> tuple[str, str]:
    """The parts of two texts that differ, each with a few words around it."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    differences = _differences(old, new) or [(slice(0, len(old)), slice(0, len(new)))]
    return _excerpt(old, [was for was, _ in differences]), _excerpt(new, [now for _, now in differences])


def _excerpt(words: list[str], parts: list[slice]) -> str:
    shown = {index for part in parts for index in range(part.start - _CONTEXT, part.stop + _CONTEXT)}
    kept = (word if i in shown else " …" if i == 0 or i - 1 in shown else "" for i, word in enumerate(words))
    return "".join(kept).strip()


def _alike(old: list[str], new: list[str]) -> int:
    """How many words both start with."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (was, now) in pairs if was != now), min(len(old), len(new)))


def _differences(old: list[str], new: list[str]) -> list[_Difference]:
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    was, now = slice(head, len(old) - tail), slice(head, len(new) - tail)
    if max(len(old[was]), len(new[now])) > _MOST_WORDS_ALIGNED:
        return [(was, now)]
    steps = SequenceMatcher(None, old[was], new[now], autojunk=False).get_opcodes()
    return [(slice(head + a, head + b), slice(head + c, head + d)) for step, a, b, c, d in steps if step != "equal"]
