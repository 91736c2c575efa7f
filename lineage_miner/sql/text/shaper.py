"""Shapes for many statements at once.

The literals and comments of a whole batch are blanked. The exact shaper, which is far slower, then runs once for each
distinct blanked text. If a blank shows in the result, that literal mattered, and the real text is shaped.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.dialects import Dialect
from lineage_miner.model import Gap, NotUnderstoodError
from lineage_miner.sql.text.blanking import blanked, cannot_be_blanked, probe, shows_a_blank
from lineage_miner.sql.text.shape import MAX_TEXT_LENGTH, shape

_MAX_REMEMBERED_CHARACTERS = 100_000_000
_NOT_YET = -1


def _shape_or_gap(text: str, dialect: Dialect) -> str | Gap:
    try:
        return shape(text, dialect)
    except NotUnderstoodError as error:
        return error.gap


class Shaper:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._known: dict[bytes, str] = {}
        self._characters = 0

    def shapes(self, texts: list[str]) -> list[str | Gap]:
        """What `shape` gives for each text, or the gap that it raises."""
        try:
            distinct, indexes = self.encoded(pa.array(texts, pa.large_string()))
        except UnicodeEncodeError:  # half a surrogate pair
            return [_shape_or_gap(text, self._dialect) for text in texts]
        return [distinct[index] for index in indexes.to_pylist()]

    def encoded(self, texts: pa.Array) -> tuple[list[str | Gap], pa.Array]:
        """The distinct shapes and gaps of some texts, and for each text its index among them."""
        places: dict[str | Gap, int] = {}
        indexes = np.full(len(texts), _NOT_YET, np.int32)
        is_odd = pc.or_(
            pc.match_substring_regex(texts, cannot_be_blanked(self._dialect)),
            pc.greater(pc.binary_length(texts), MAX_TEXT_LENGTH),
        )
        if len(rows := pc.indices_nonzero(pc.invert(is_odd)).to_numpy()):
            keys = blanked(texts.take(rows) if len(rows) < len(texts) else texts, self._dialect).dictionary_encode()
            known = self._known.get
            shapes = [known(key) or self._shape_of_blanked(key) for key in keys.dictionary.to_pylist()]
            found = [places.setdefault(each, len(places)) if each else _NOT_YET for each in shapes]
            indexes[rows] = np.take(found, keys.indices.to_numpy())
        if len(rows := np.flatnonzero(indexes == _NOT_YET)):
            rest = texts.take(rows).dictionary_encode()
            results = (_shape_or_gap(text, self._dialect) for text in rest.dictionary.to_pylist())
            found = [places.setdefault(each, len(places)) for each in results]
            indexes[rows] = np.take(found, rest.indices.to_numpy())
        return list(places), pa.array(indexes)

    def _shape_of_blanked(self, key: bytes) -> str:
        """Empty if the blanked text does not decide it."""
        if key not in self._known:
            if self._characters > _MAX_REMEMBERED_CHARACTERS:
                self._known.clear()
                self._characters = 0
            result = _shape_or_gap(probe(key, self._dialect), self._dialect)
            self._known[key] = "" if isinstance(result, Gap) or shows_a_blank(result) else result
            self._characters += 2 * len(key)
        return self._known[key]
