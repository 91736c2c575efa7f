"""Which gaps could change an answer: those that name one of its assets, and those that hide what they touch."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache, cached_property

from lineage_miner.assets.generated import DBT_BUILD
from lineage_miner.assets.locations import dataset_at
from lineage_miner.assets.matching import Mentions
from lineage_miner.assets.names import AssetName, is_location
from lineage_miner.core.dialects import DIALECTS, SPARK_PLAN, Dialect
from lineage_miner.core.model import Gap, Reason
from lineage_miner.graph.coverage import gaps_in_full, gaps_of_exports, readable
from lineage_miner.graph.databases import Database, Databases
from lineage_miner.graph.declared_edges import DeclaredEdges
from lineage_miner.graph.logged_plans import LoggedPlans, hidden_by
from lineage_miner.graph.names import logged_names
from lineage_miner.graph.walk import Row
from lineage_miner.parse.ir import Alias, Define, Effects, decode, names_in
from lineage_miner.parse.sql.comparison import is_query
from lineage_miner.parse.sql.engine_lineage import taken_apart
from lineage_miner.parse.sql.text.lexer import Token, key_at, string_value, tokenize, unquoted
from lineage_miner.parse.sql.text.masking import MASKED_NAME
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among

_REASONS = {reason.value: reason for reason in Reason}
_BEFORE_A_VALUE = ("select", "where", "and", "or", "by", "having", "when")
_BEFORE_NAMES = re.compile("; it names |^near ")
_NAME_IN_PROSE = re.compile(r"[\w@/*\"][^\s,;()'`\[\]]*(?<![.:])")
_HIDES = ("hides_names", "hides_reads", "hides_only_columns", "hides_only_links", "hides_only_paths")
_DEEPEST_QUOTING = 8
_SHOWN = "reason detail statements first_day last_day file line statement remedy names".split()


def gap_of_a_name(detail: str) -> Row:
    """A gap for a name in a question, or in one of the user's files, that no log shows."""
    told = {"reason": "unknown_name", "detail": detail, "remedy": "Check the name, or mine a catalog export."}
    return dict.fromkeys(_SHOWN) | told | {"statements": 0, "names": []}


def as_shown(gap: Row) -> Row:
    return {key: gap[key] for key in _SHOWN} | {"statement": readable(gap["statement"])}


class RelevantGaps:
    def __init__(self, store: StoreReader, moment: datetime | None, declared: DeclaredEdges) -> None:
        self._store, self._moment, self._declared = store, moment, declared
        self.databases = Databases(store, moment)
        self.plans = LoggedPlans(store, self.databases, moment)

    def about(self, assets: Iterable[str], *, columns: bool = False, reads: bool = True) -> list[Row]:
        """Each gap with the assets that it `names`. One that names none could concern any in its reach, and comes last.

        `columns` adds those that hide only columns. Without `reads`, only those count that could hide an edge.
        """
        return [as_shown(gap) for gap in self.in_full(assets, columns=columns, reads=reads)]

    def in_full(self, assets: Iterable[str], *, columns: bool, reads: bool) -> list[Row]:
        """The same gaps as `about` gives, each with its days and with what it hides."""
        named: dict[int, list[str]] = defaultdict(list)
        homes: set[Database] = set()
        has_paths = False
        for asset in assets if self._gaps else ():
            has_paths |= is_location(asset)
            homes.add(home := self.databases.of(asset))
            for index in self._mentions.of(asset):
                named[index] += [asset] * (is_location(asset) or self._reaches(index, home))
        named = {index: names for index, names in named.items() if names}
        blind = (at for at in self._blind[reads] if not homes or any(self._reaches(at, home) for home in homes))
        blind = (at for at in blind if has_paths or not homes or not self._gaps[at]["hides_only_paths"])
        found = [
            gap | {"names": sorted(set(named.get(index, ())))}
            for index in sorted({*named, *blind})
            for gap in [self._gaps[index]]
            if columns or not gap["hides_only_columns"]
            if reads or gap["may_write"]
        ]
        return sorted(found, key=lambda gap: not gap["names"])

    def _reaches(self, index: int, database: Database) -> bool:
        """Whether a gap's statements could use a table. Under an alias, one system's tables are another's."""
        return bool(self._store.asset_rules.aliases) or any(place.reaches(database) for place in self._places[index])

    @cached_property
    def _places(self) -> list[set[Database]]:
        of_session = cache(self.databases.of_session)
        return [{of_session(*place[:2]) for place in gap["places"]} or {Database()} for gap in self._gaps]

    @cached_property
    def _gaps(self) -> list[Row]:
        gaps = [*gaps_in_full(self._store, self._moment), *gaps_of_exports(self._store, self._moment)]
        gaps = [gap for gap in gaps if not self.plans.settles(gap)]
        for gap in gaps:
            text, reason = gap["statement"], _REASONS.get(gap["reason"])
            is_masked = (
                text is None and reason is not Reason.UNREAD_HISTORY
            ) or MASKED_NAME in f"{text} {gap['detail']}"
            gap["may_write"] = not (text and is_query(text))
            most = hidden_by(gap, next((dialect for dialect, *_ in gap["places"]), None))
            hides_assets = most in (None, "paths")
            gap["hides_only_columns"] = most == "columns" or (reason is not None and reason.hides_only_columns)
            gap["hides_only_links"] = most == "links" or self.plans.only_declares(gap["shape_id"])
            gap["hides_only_paths"] = most == "paths"
            gap["hides_reads"] = hides_assets and (reason is None or reason.hides_reads)
            gap["hides_names"] = hides_assets and (is_masked or reason is None or reason.hides_names)
        blind = {gap["shape_id"] for gap in gaps if gap["hides_names"] and gap["may_write"]} - {None}
        written = set(self._store.totals("runs", ["shape_id"], {}, [Among("shape_id", blind)])["shape_id"].to_pylist())
        of_files = {"may_write": True, "days": {}, "places": []} | dict.fromkeys(_HIDES, False)
        return [gap | {"hides_target": gap["shape_id"] not in written} for gap in gaps] + [
            gap | of_files for gap in self._declared.gaps() if gap["reason"] != "review_overdue"
        ]

    @cached_property
    def _blind(self) -> dict[bool, list[int]]:
        """The places of the gaps that could concern any asset, by whether reads count."""
        hiding = {index: gap for index, gap in enumerate(self._gaps) if gap["hides_names"]}
        return {True: [*hiding], False: [at for at, gap in hiding.items() if gap["may_write"] and gap["hides_target"]]}

    @cached_property
    def _mentions(self) -> Mentions[int]:
        wanted = [Among("shape_id", {gap.get("shape_id") for gap in self._gaps} - {None})]
        stored = self._store.select("shapes", ["shape_id", "dialect", "text", "effects"], wanted).to_pylist()
        shapes = {shape["shape_id"]: shape for shape in stored}
        return Mentions(
            (name, index)
            for index, gap in enumerate(self._gaps)
            for written in {*_in_shape(shapes.get(gap.get("shape_id")), gap["hides_names"]), *self._in_detail(gap)}
            for name in self._meanings(written)
        )

    def _in_detail(self, gap: Row) -> Iterator[AssetName]:
        """The names in a gap's detail, which the replay may have met in a view or a routine. The rest is prose."""
        prose, *lists = _BEFORE_NAMES.split(gap["detail"])
        if self.plans.has(gap.get("shape_id")):  # its effects name all that it uses
            return
        yield from (AssetName.parse(name) for names in lists for name in names.split(", "))
        reason = _REASONS.get(gap["reason"])
        for place, written in enumerate(_NAME_IN_PROSE.findall(prose)):
            name, is_subject = AssetName.parse(written), place == 0 and reason is not None and reason.is_about_a_name
            if len(name.parts) > 1 and reason is None:  # a dbt model or a file of SQL, which its table is named after
                yield from (AssetName("table", "", (part,)) for part in name.parts)
            elif len(name.parts) > 1:
                yield from (name, name._replace(parts=name.parts[:-1]))  # it may end in a column
            elif name.is_file or is_subject or written in logged_names(self._store):
                yield name

    def _meanings(self, written: AssetName) -> Iterator[AssetName]:
        """The names under which the store may have what a statement names."""
        rules, known = self._store.asset_rules, logged_names(self._store)
        if written.kind == "location":
            written = AssetName.parse(dataset_at(written.last))
        for name in {written, AssetName.parse(rules.meant_by(str(written)))}:
            if name.kind == "location":
                yield from (name, name._replace(parts=(f"{name.last}/*",)))
                if str(name) not in known:  # a table may be stored there, or it is a part of a larger dataset
                    yield AssetName("table", "", (name.last.rstrip("/*").rpartition("/")[2],))
                    yield from (name._replace(parts=(name.last[: cut.start()],)) for cut in re.finditer("/", name.last))
                continue
            *qualifier, last = name.parts
            if not (name.database and known.called(str(name))):
                # An alias may give it another schema, and a plan or an event may give it another database.
                qualifier = [] if rules.aliases else qualifier[-1:]
            yield from (name._replace(parts=(*qualifier, each)) for each in {last, last.removesuffix(DBT_BUILD)})


def _in_shape(shape: Row | None, hides_names: bool) -> Iterator[AssetName]:
    """The names in a shape's effects; and every name in its text, if that was not all understood."""
    if shape is None:
        return
    effects = decode(shape["effects"] or "[]")
    # A table's folder is no other asset, though a table elsewhere may have the folder's name.
    for name in names_in(tuple(each.means if isinstance(each, Alias) else each for each in effects)):
        if name.space in ("table", "stage", "location"):
            yield AssetName("location" if name.space == "location" else "table", "", name.parts)
    if shape["dialect"] != SPARK_PLAN.name and (hides_names or not effects or _has_gap(effects)):
        text = taken_apart(shape["text"])[0]
        yield from _in_text(text, DIALECTS.get(shape["dialect"], DIALECTS["ansi"]), _DEEPEST_QUOTING)


def _has_gap(effects: Effects) -> bool:
    return any(isinstance(each, Gap) or (isinstance(each, Define) and _has_gap(each.body)) for each in effects)


def _in_text(text: str, dialect: Dialect, depth: int) -> Iterator[AssetName]:
    """Whatever could be a table's name or a path in some SQL, or in the SQL that its strings hold."""
    tokens, parts = tokenize(text, dialect), list[str]()
    for index, token in enumerate(tokens):
        follows_a_dot = key_at(tokens, index - 1) == "."
        if token.key == ".":
            parts += [""] * follows_a_dot  # as in db..t
        elif token.kind in ("word", "quoted"):
            parts = parts if follows_a_dot else []
            is_value = key_at(tokens, index - 1) in _BEFORE_A_VALUE and key_at(tokens, index + 1) != "."
            for part in _parts(token, dialect):
                parts.append(part)
                if not is_value:
                    yield AssetName("location", "", (part,)) if is_location(part) else AssetName("table", "", (*parts,))
        elif token.kind == "stage":
            yield AssetName.parse(token.text.partition("/")[0].replace("%", ""))
            yield AssetName.parse(token.text.partition("/")[0])
        elif token.kind in ("string", "unclosed") and depth:
            inner = string_value(token, dialect) if token.kind == "string" else token.text[1:]
            if is_location(inner) and not inner.startswith("@") and len(inner.split()) == 1:
                yield AssetName.parse(inner)
            else:
                yield from _in_text(inner, dialect, depth - 1)


def _parts(token: Token, dialect: Dialect) -> list[str]:
    """The parts of a name in one token. BigQuery's backticks may hold several, and `t$x` is a part of t."""
    text = unquoted(token)
    if is_location(text) or dialect.name not in ("bigquery", "trino", "athena"):
        return [text]
    return text.partition("$")[0].split(".")
