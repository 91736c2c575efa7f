"""What some SQL would leave behind if it ran on the tables that the store knows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lineage_miner.audit.known_assets import KnownAssets
from lineage_miner.designs.code import Code
from lineage_miner.dialects import dialect_named
from lineage_miner.explanation import replayed
from lineage_miner.graph.sql_words import bare_words, plainly
from lineage_miner.model import Link, NotUnderstoodError, Reason
from lineage_miner.replay.flows import Change, Contents, bridged
from lineage_miner.sql.text.shape import shape

_NAME = r"""((?:[\w$]+|"[^"]+"|`[^`]+`)(?:\.(?:[\w$]+|"[^"]+"|`[^`]+`))*)"""
_ALTER = re.compile(rf"\balter\s+table\s+(?:(?:if\s+exists|only)\s+)*{_NAME}\s+([^;]*)", re.IGNORECASE)
_RETYPES = re.compile(r"^(?:alter|modify|change)\b|,\s*(?:alter|modify|change)\b", re.IGNORECASE)
_LOSES_ROWS = re.compile(r"\b(?:drop|detach|truncate)\s+(?:if\s+exists\s+)?partition\b", re.IGNORECASE)
_DROP_SCHEMA = re.compile(rf"\bdrop\s+(?:schema|database)\s+(?:if\s+exists\s+)?{_NAME}", re.IGNORECASE)
_DROP_STAGE = re.compile(rf"\bdrop\s+stage\s+(?:if\s+exists\s+)?{_NAME}", re.IGNORECASE)
_MAY_BREAK = re.compile(r"(?:drop|revoke|alter (?!session)|create (?:\w+ ){0,4}(?:function|procedure|policy|trigger))")
_KEYWORDS = set("or replace table temp temporary transient if not exists select".split())
_DROPS = ("DROP SCHEMA", "DROP DATABASE")
_HARMLESS_GAPS = (Reason.UNKNOWN_SCHEMA, Reason.UNQUALIFIED_NAME, Reason.OPEN_TRANSACTION)


@dataclass
class Outcome:
    """What becomes of one asset."""

    is_gone: bool = False
    is_rebuilt: bool = False
    links: frozenset[Link] | None = None
    """What is put into it, if it is written."""
    columns: tuple[str, ...] = ()
    """Where it is defined anew."""
    alterations: list[tuple[str, str]] = field(default_factory=list)
    """Each a column's old and new name. Either may be empty; they are equal where only its definition changes."""
    is_renamed_to: bool = False
    note: str | None = None
    """Another way in which all of it changes."""


class Script:
    def __init__(self, code: Code, known: KnownAssets) -> None:
        self.code, self._known = code, known
        self._dialect = dialect_named(code.dialect)
        self.outcomes: dict[str, Outcome] = {}
        self.doubts = [code.doubt] if code.doubt else []
        try:
            self.text = shape(code.sql, self._dialect)
        except NotUnderstoodError:
            self.text = ""
        tables, database = known.setting_of(code)
        self._tables = {name.lower(): columns for name, columns in tables.items()}
        for result in replayed([code.sql] if code.sql else [], code.dialect, database, code.schema, tables):
            gaps = (g for g in result.gaps if g.reason not in _HARMLESS_GAPS and not g.detail.startswith(_DROPS))
            self.doubts += sorted(f"{gap.reason.value} {gap.detail}".strip() for gap in gaps)
            for _, change in result.changes:
                self._apply(change)
        self._apply_what_moves_no_data()
        self.doubts += self._not_followed()

    @property
    def says_how_it_writes(self) -> bool:
        """A dbt model or a file with only a query leaves that to a tool."""
        return not self.code.target and not self.text.lower().startswith("create view")

    def _asset(self, name: str) -> str:
        """With no schema given, a bare name means the one table that has it."""
        qualifier, _, last = name.rpartition(".")
        is_bare = not self.code.schema and f"{qualifier.rpartition('.')[2]}.".lower() not in self.text.lower()
        meanings = self._known.meanings(name, self._dialect.engine) or (self._known.meanings(last) if is_bare else [])
        if (
            len(meanings) > 1
            and (doubt := f"{last} could mean {' or '.join(meanings[:3])}; give --schema") not in self.doubts
        ):
            self.doubts.append(doubt)
        return meanings[0] if len(meanings) == 1 else name

    def _apply(self, change: Change) -> None:
        asset = self._asset(change.asset)
        outcome = self.outcomes.setdefault(asset, Outcome())
        links = frozenset(link._replace(source=self._asset(link.source)) for link in change.links)
        if change.verb == "drop":
            self._remove(asset)
        elif change.verb == "alter":
            outcome.alterations.append((change.columns[0], change.columns[1]))
        elif change.verb == "add":
            outcome.links = (outcome.links or frozenset()) | links
        elif change.verb == "replace":
            self.outcomes[asset] = Outcome(False, True, links, change.columns or outcome.columns, outcome.alterations)
        else:
            other = self._asset(change.other or "")
            made = self.outcomes.get(other)
            self.outcomes[asset] = (
                made
                if made and made.is_rebuilt
                else Outcome(is_renamed_to=change.verb == "rename", note=f"gets the rows of {other}")
            )
            if change.verb == "swap":
                self.outcomes[other] = Outcome(note=f"gets the rows of {asset}")
            else:
                self.outcomes[other] = Outcome()
                self._remove(other, f"renamed to {asset}")

    def _remove(self, asset: str, note: str = "dropped") -> None:
        """A table that the script made for itself is bridged, as it is in the store."""
        made = self.outcomes.get(asset)
        self.outcomes[asset] = Outcome(is_gone=True, note=note)
        if made and made.is_rebuilt and not self._known.meanings(asset):
            contents = {asset: Contents(made.columns, made.links or frozenset())}
            for outcome in self.outcomes.values():
                outcome.links = outcome.links and bridged(outcome.links, contents)
        if not self._known.meanings(asset) and (note != "dropped" or (made and made != Outcome())):
            del self.outcomes[asset]

    def _apply_what_moves_no_data(self) -> None:
        """Lineage has no word for a column's new type, a lost partition or a dropped schema. Readers do notice."""
        for name, actions in _ALTER.findall(self.text):
            home = self.code.schema.partition(",")[0] + "." if self.code.schema and "." not in name else ""
            asset = self._asset(home + _unquoted(name))
            if _LOSES_ROWS.search(actions):
                self.outcomes.setdefault(asset, Outcome()).note = "loses a partition"
            elif _RETYPES.search(actions):
                outcome = self.outcomes.setdefault(asset, Outcome())
                outcome.alterations += list(self._retyped(asset, actions, outcome))
                outcome.note = outcome.note or (None if outcome.alterations else "altered")
        for name in map(_unquoted, _DROP_SCHEMA.findall(self.text)):
            inside = self._known.inside(name, self.code.database)
            self.doubts += [] if inside else [f"no log shows anything in {name}"]
            self.outcomes |= {asset: Outcome(is_gone=True, note=f"dropped with {name}") for asset in inside}
        for name in map(_unquoted, _DROP_STAGE.findall(self.text)):
            if stage := self._known.find(name, self._dialect.engine):
                self.outcomes[stage] = Outcome(is_gone=True, note="dropped")

    def _not_followed(self) -> Iterator[str]:
        """Dropping a function or adding a policy changes no table, and may yet break what reads one."""
        statements = [plainly(statement).split() for statement in self.text.split(";") if statement.strip()]
        names = {bare_words(asset)[-1] for asset in self.outcomes}
        names |= {word for words in statements if words[0] == "create" and "table" in words[:6] for word in words[1:9]}
        for words in statements:
            said = " ".join(words[:6])
            is_of_a_table = not {*re.findall(r"[\w$]+", said)}.isdisjoint(names - _KEYWORDS)
            if _MAY_BREAK.match(said) and not (is_of_a_table or _DROP_SCHEMA.match(said) or "comment" in words[:5]):
                yield f"what `{said}` does to readers is not known"
        if not statements and not self.doubts:
            yield "it holds no statement"

    def _retyped(self, asset: str, actions: str, outcome: Outcome) -> Iterator[tuple[str, str]]:
        words = {*re.findall(r"[\w$]+", actions.lower())} - {old.lower() for old, _ in outcome.alterations}
        return ((column, column) for column in self._tables.get(asset.lower(), ()) if column.lower() in words)


def _unquoted(name: str) -> str:
    return re.sub(r'["`]', "", name)
