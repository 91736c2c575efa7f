"""Putting pseudonyms for forgotten names, of which a store keeps only salted digests."""

from __future__ import annotations

import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace
from pyspark.sql import DataFrame

from lineage_miner.core.model import Personal
from lineage_miner.core.secret_key import Key
from lineage_miner.mining.upkeep.rewrite import Edit, Field, edited
from lineage_miner.parse.ir import DefaultPath, decode, encode
from lineage_miner.store.state import StoreState
from lineage_miner.store.tables import ShapeRow

PSEUDONYM = "forgotten-"
_PART_OF_A_NAME = re.compile(r"""[^/:,;=()\[\]<>"'\s](?:[^/:,;=()\[\]<>"']*[^/:,;=()\[\]<>"'\s])?""")
_WORD = re.compile(r"[\w@-]+(?:\.[\w@-]+)*")
_MAYBE_QUOTED = re.compile(rf'"?({PSEUDONYM}\w+)"?')
_MOST_PARTS = 10


@dataclass(frozen=True)
class Pseudonyms:
    salt: str
    digests: frozenset[str]

    def digest(self, name: str) -> str:
        return sha256(f"{self.salt}{name.lower()}".encode()).hexdigest()[:12]

    def in_name(self, text: str) -> str:
        """The name may be all of it or a part, as in `soda:crawler/ANN` and `ANN/shape/12ab`, but not `ANN.LEE`."""
        digest = self.digest(text)
        return PSEUDONYM + digest if digest in self.digests else self._replaced(text, _PART_OF_A_NAME)

    def in_prose(self, text: str) -> str:
        return self._replaced(text, _WORD)

    def in_json(self, text: str) -> str:
        old = msgspec.json.decode(text)
        return text if (new := self._in_values(old)) == old else msgspec.json.encode(new).decode()

    def in_shape(self, text: str, effects: str) -> str:
        """As in GRANT or CREATE USER. A name stays where it is also that of a table or a column."""
        if (kept := self.in_effects(effects)) == effects:
            return self._replaced(text, _WORD, PSEUDONYM.replace("-", "_"), effects)
        return _MAYBE_QUOTED.sub(r'"\1"', self._replaced(text, _WORD, PSEUDONYM, kept))

    def in_effects(self, effects: str) -> str:
        """A role's own search path goes on to hold for the account's pseudonym."""
        if DefaultPath.__name__ not in effects:
            return effects
        return encode(
            [
                replace(each, role=self.in_name(each.role)) if isinstance(each, DefaultPath) and each.role else each
                for each in decode(effects)
            ]
        ).decode()

    def edit_of(self, field: Field) -> Edit | None:
        if (field.row, field.name) == (ShapeRow, "text"):
            return Edit(self.in_shape, ("effects",))
        if (field.row, field.name) == (ShapeRow, "effects"):
            return Edit(self.in_effects)
        functions = {Personal.NAME: self.in_name, Personal.JSON: self.in_json, Personal.PROSE: self.in_prose}
        return Edit(functions[field.personal]) if field.personal else None

    def applied(self, rows: DataFrame, row: type) -> DataFrame:
        """New rows of a type, without the forgotten names."""
        return edited(rows, row, self.edit_of).drop("is_changed") if self.digests else rows

    def _in_values(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._in_values(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._in_values, value))
        return self.in_name(value) if isinstance(value, str) else value

    def _replaced(self, text: str, part: re.Pattern[str], prefix: str = PSEUDONYM, unless_in: str = "") -> str:
        """A name may span several parts. Only its digest is known, so each run of parts is tried, longest first."""
        spans, kept, done = [found.span() for found in part.finditer(text)], "", 0
        for first, (start, _) in enumerate(spans):
            for _, end in reversed(spans[first : first + _MOST_PARTS]) if start >= done else ():
                name = text[start:end]
                if (digest := self.digest(name)) in self.digests and not has_word(unless_in, name):
                    kept, done = kept + text[done:start] + prefix + digest, end
                    break
        return kept + text[done:]


def has_word(text: str, word: str) -> bool:
    return re.search(rf"(?i)(?<![\w@-]){re.escape(word)}(?![\w@-])", text) is not None


def pseudonyms_of(state: StoreState, key: Key) -> Pseudonyms:
    key.check_opens(state.salt_key)
    return Pseudonyms(_crypt(state.salt, key) if state.salt_key else state.salt, frozenset(state.forgotten))


def with_salt_encrypted(state: StoreState, key: Key) -> StoreState:
    """The state with its salt encrypted, so that whoever has the store cannot test guesses of a forgotten name."""
    return replace(state, salt=_crypt(state.salt, key), salt_key=key.id) if state.salt and not state.salt_key else state


def _crypt(salt: str, key: Key) -> str:
    return bytes(a ^ b for a, b in zip(bytes.fromhex(salt), key.for_("salt"), strict=False)).hex()
