"""Most comments and tags differ only in a run's id. A stand-in for it shows in the labels if the id mattered."""

from __future__ import annotations

import re

STAND_IN = "9" * 8
DIGITS = "0123456789abcdef"
RUN_ID = r"""["'=: _-][0-9a-f]{8}[0-9a-f-]{4,}"""

_WHOLE_RUN_ID = re.compile(rf"{RUN_ID}(?![^\W_])")
_TO_NINES = str.maketrans(DIGITS, "9" * len(DIGITS))


def with_stand_ins(text: str) -> str:
    return _WHOLE_RUN_ID.sub(lambda found: found[0].translate(_TO_NINES), text)
