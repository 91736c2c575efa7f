"""Most comments and tags differ only in a run's id. A stand-in for it shows in the labels if the id mattered."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

STAND_IN = "9" * 8

_DIGITS = "0123456789abcdef"
_RUN_ID = r"""["'=: _-][0-9a-f]{8}[0-9a-f-]{4,}"""
_WHOLE_RUN_ID = re.compile(rf"{_RUN_ID}(?![^\W_])")
_TO_NINES = str.maketrans(_DIGITS, "9" * len(_DIGITS))
_BYTES_TO_NINES = bytes.maketrans(_DIGITS.encode(), b"9" * len(_DIGITS))
_BRACKET = b"\xff"  # UTF-8 never has it


def with_stand_ins(text: str) -> str:
    return _WHOLE_RUN_ID.sub(lambda found: found[0].translate(_TO_NINES), text)


def all_with_stand_ins(texts: pa.Array) -> pa.Array:
    """For the bytes of many texts. It may miss an id that `with_stand_ins` finds. Read the results with `decoded`."""
    pattern = rf"{_RUN_ID}[^-0-9A-Za-z\x80-\xff]"
    marked = pc.replace_substring_regex(texts, pattern, _BRACKET + rb"\0" + _BRACKET)
    validity, offsets, buffer = marked.buffers()
    data = buffer.to_pybytes()
    plain, nines = (np.frombuffer(each, np.uint8) for each in (data, data.translate(_BYTES_TO_NINES)))
    widths = np.diff(np.flatnonzero(plain == ord(_BRACKET)), prepend=0, append=len(data))
    in_id = np.repeat(np.arange(len(widths)) % 2 == 1, widths)
    result = pa.py_buffer(np.where(in_id, nines, plain))
    return pa.Array.from_buffers(marked.type, len(marked), [validity, offsets, result])


def decoded(text: bytes) -> str:
    return text.replace(_BRACKET, b"").decode()
