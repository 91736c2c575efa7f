"""Labels and persons for an Arrow batch, with Python run only once for each distinct set of comments and tag."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.identity.outlines import outlines
from lineage_miner.identity.run_ids import DIGITS, RUN_ID

_Reading = tuple[str | None, str | None]
_General = Callable[[str, str, str], _Reading | None]

_UNDECIDED = ""
_LONGEST_REMEMBERED = 2000
_TO_NINES = bytes.maketrans(DIGITS.encode(), b"9" * len(DIGITS))
_BRACKET = b"\xff"  # UTF-8 never has it


def read_all(
    texts: pa.Array, tags: pa.Array, dialect: str, exact: Callable[[str, str, str], _Reading], general: _General | None
) -> tuple[pa.Array, pa.Array]:
    """`general` is given stand-ins for the runs' ids. Where it has no answer, `exact` is given the real ones."""
    texts, tags = outlines(texts, dialect), tags.cast(pa.large_string()).fill_null("").cast(pa.large_binary())

    def exactly(text: bytes, tag: bytes) -> _Reading:
        return exact(text.decode(), tag.decode(), dialect)

    if general is None or not len(texts):
        return _for_distinct(exactly, texts, tags)

    def generally(text: bytes, tag: bytes) -> _Reading:
        read = _remembered if len(text) + len(tag) <= _LONGEST_REMEMBERED else _read_generally
        return read(general, text, tag, dialect)

    labels, persons = _for_distinct(generally, _with_stand_ins(texts), _with_stand_ins(tags))
    undecided = pc.equal(labels, _UNDECIDED).fill_null(False)
    if not undecided.true_count:
        return labels, persons
    own_labels, own_persons = _for_distinct(exactly, texts.filter(undecided), tags.filter(undecided))
    return pc.replace_with_mask(labels, undecided, own_labels), pc.replace_with_mask(persons, undecided, own_persons)


def _read_generally(general: _General, text: bytes, tag: bytes, dialect: str) -> _Reading:
    reading = general(text.replace(_BRACKET, b"").decode(), tag.replace(_BRACKET, b"").decode(), dialect)
    return reading or (_UNDECIDED, None)


_remembered = lru_cache(maxsize=65_536)(_read_generally)


def _for_distinct(
    read: Callable[[bytes, bytes], _Reading], texts: pa.Array, tags: pa.Array
) -> tuple[pa.Array, pa.Array]:
    texts, tags = texts.dictionary_encode(), tags.dictionary_encode()
    tag_count = len(tags.dictionary)
    pairs = pc.dictionary_encode(texts.indices.to_numpy().astype(np.int64) * tag_count + tags.indices.to_numpy())
    of_text, of_tag = np.divmod(pairs.dictionary.to_numpy(), tag_count)
    readings = list(map(read, texts.dictionary.take(of_text).to_pylist(), tags.dictionary.take(of_tag).to_pylist()))
    labels, persons = (pa.array([each[n] for each in readings], pa.string()).take(pairs.indices) for n in (0, 1))
    return labels, persons


def _with_stand_ins(texts: pa.Array) -> pa.Array:
    """Each stand-in is left in brackets. An id that is missed only makes for one more distinct text."""
    marked = pc.replace_substring_regex(texts, rf"{RUN_ID}[^-0-9A-Za-z\x80-\xff]", _BRACKET + rb"\0" + _BRACKET)
    validity, offsets, buffer = marked.buffers()
    data = buffer.to_pybytes()
    plain, nines = (np.frombuffer(each, np.uint8) for each in (data, data.translate(_TO_NINES)))
    widths = np.diff(np.flatnonzero(plain == ord(_BRACKET)), prepend=0, append=len(data))
    in_id = np.repeat(np.arange(len(widths)) % 2 == 1, widths)
    result = pa.py_buffer(np.where(in_id, nines, plain))
    return pa.Array.from_buffers(marked.type, len(marked), [validity, offsets, result])
