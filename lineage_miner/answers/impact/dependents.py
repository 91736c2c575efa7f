"""What depends on a table's definition, and not only on its values: its writers, and whoever selects `*`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from lineage_miner.answers.impact.successors import Successors
from lineage_miner.answers.impact.writers import Upset, Writer, Written, column_names, running_statements
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.dialects import Dialect
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.edges import grouped, holding
from lineage_miner.graph.names import Node
from lineage_miner.graph.schemas import own_columns
from lineage_miner.graph.sql_words import bare_words
from lineage_miner.graph.walk import Hop
from lineage_miner.model import STAR
from lineage_miner.store.selections import Among, Between, Condition

_BY_POSITION = {"union", "intersect", "except", "minus"}
_STAR_MODIFIER = re.compile(r"\*\s*(?:exclude|except)\s*(\([^()]*\)|\S+)", re.IGNORECASE)
_COMING = ("added", "required")


class KnockOn:
    def __init__(self, inquiry: Inquiry, successors: Successors) -> None:
        self._inquiry, self._successors = inquiry, successors
        self._running = cache(lambda asset: running_statements(inquiry, asset))
        self.vanishing: set[Node] = set()
        """The copies of removed columns that a `select *` makes, and would stop making without a word."""
        self.failing: list[tuple[Node, Hop]] = []
        """Each change, with an edge to the table whose job it would make fail."""
        self.doubts: list[str] = []

    def follow(self, node: Node, upset: Upset, dialect: Dialect) -> bool:
        """Whether a job would fail, or may."""
        known = len(self.failing), len(self.doubts)
        for job, fails in self._writers(node, upset, dialect):
            if fails:
                self.failing.append((node, Hop(node.asset, job=job)))
            elif fails is None:
                self.doubts.append(f"{job} writes {node.asset}; the logs do not show whether it still could")
        if node.column and upset in ("dropped", "renamed"):
            excluders = sorted(set(self._excluders(node, dialect)))
            self.doubts += (f"{name} leaves {node} out of a `*` by name, and may fail without it" for name in excluders)
        if node.column and upset != "restricted":
            self._through_stars(node, upset, dialect)
        return known != (len(self.failing), len(self.doubts))

    def _writers(self, node: Node, upset: Upset, dialect: Dialect) -> Iterator[tuple[str, bool | None]]:
        for written in self._running(node.asset):
            script = self._successors.of(node.asset, written.job)
            if script is None:
                yield written.job, Writer(written, node.asset, dialect).fails(upset, node.column)
            elif upset == "required":
                proposed = Writer(Written(written.job, script.text, written.appends), node.asset, dialect)
                yield written.job, proposed.leaves_out(node.column or "")

    def _through_stars(self, node: Node, upset: Upset, dialect: Dialect) -> None:
        waiting, followed = [node], {node}
        while waiting:
            source = waiting.pop()
            for hop, words in self._stars(source, dialect):
                copy = Node(hop.far, source.column)
                if words[0] != "create" or not _BY_POSITION.isdisjoint(words):
                    self.failing.append((source, hop))
                elif self._inquiry.type(hop.far) == "view":
                    if upset in _COMING and dialect.name == "snowflake":
                        self.doubts.append(f"the view {hop.far} takes all of {source.asset}, and may need making again")
                elif copy not in followed:
                    followed.add(copy)
                    self.vanishing.update(() if upset in _COMING else [copy])
                    waiting.append(copy)

    def _stars(self, node: Node, dialect: Dialect) -> Iterator[tuple[Hop, list[str]]]:
        """The edges whose statement takes all the columns of its asset, and does not name this one."""
        store, moment = self._inquiry.store, self._inquiry.moment
        edges = holding(store.select("column_edges", where=[Among("source", [node.asset])]), moment).to_pylist()
        columns = set(own_columns(store, node.asset, moment)) or {STAR}
        texts = statement_texts(store, {edge["shape_id"] for edge in edges})
        for target, into in grouped(edges, "target").items():
            for shape_id, own in grouped(into, "shape_id").items():
                text = texts.get(shape_id, "")
                copied = {edge["source_column"] for edge in own if edge["how"] == "copy"}
                is_unnamed = STAR in text and str(node.column) not in column_names(text, dialect)
                takes_all = columns <= copied or {node.column, STAR} & copied
                if is_unnamed and takes_all and not self._successors.ends(target, own[0]["job"]):
                    yield Hop(target, job=own[0]["job"]), bare_words(text)

    def _excluders(self, node: Node, dialect: Dialect) -> Iterator[str]:
        """A `* EXCLUDE (a)` does not read the column, and yet may need it to be there."""
        store = self._inquiry.store
        where: list[Condition] = [Among("asset", [node.asset]), Among("column", [None])]
        reads = store.totals(
            "reads", ["consumer", "shape_id"], {}, [*where, Between("first_seen", None, self._inquiry.moment)]
        ).to_pylist()
        texts = statement_texts(store, {read["shape_id"] for read in reads})
        for read in reads:
            lists = " ".join(_STAR_MODIFIER.findall(texts.get(read["shape_id"], "")))
            if node.column in column_names(lists, dialect) and read["consumer"] not in self._successors.mended:
                yield read["consumer"]
