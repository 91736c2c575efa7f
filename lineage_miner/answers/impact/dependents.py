"""What depends on a table's list of columns, and not only on their values: its writers, and whoever selects `*`."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.edges import grouped, holding
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import FILLING
from lineage_miner.graph.schemas import own_columns
from lineage_miner.graph.sql_words import bare_words
from lineage_miner.graph.walk import Hop
from lineage_miner.store.selections import Among, during

_STILL_RUNNING = timedelta(35)
_BY_POSITION = {"union", "intersect", "except", "minus"}


def recent_statements(inquiry: Inquiry, asset: str) -> list[tuple[str, list[str]]]:
    """Each job that has lately written an asset, with the words of each statement of its last day of doing so."""
    store = inquiry.store
    end = min(filter(None, (inquiry.moment, store.published["logs_until"], store.known_at)))
    where = [Among("target", [asset]), Among("action", FILLING), *during(end - _STILL_RUNNING, end)]
    runs = store.totals("runs", ["job", "shape_id"], {"at": "max"}, where).to_pylist()
    texts = statement_texts(store, {run["shape_id"] for run in runs})
    return [
        (job, bare_words(texts.get(run["shape_id"], "")))
        for job, own in sorted(grouped(runs, "job").items())
        for run in own
        if run["at"].date() == max(each["at"] for each in own).date()
    ]


class KnockOn:
    def __init__(self, inquiry: Inquiry, rewritten: set[str]) -> None:
        """The statements that write the `rewritten` are part of the proposal, so today's do not count."""
        self._inquiry, self._rewritten = inquiry, rewritten
        self._followed: set[Node] = set()
        self.vanishing: set[Node] = set()
        """The copies of removed columns that a `select *` makes, and would stop making without a word."""
        self.failing: list[tuple[Node, Hop]] = []
        """Each change, with an edge to the table whose job it would make fail."""

    def follow(self, node: Node, *, is_added: bool) -> None:
        """A column that comes or goes; or a table that goes."""
        if node.column is None or node.asset not in self._rewritten:
            self.failing += (
                (node, Hop(node.asset, job=job)) for job in dict.fromkeys(self._writers_upset(node, is_added))
            )
        waiting = [node] if node.column else []
        while waiting:
            source = waiting.pop()
            for hop, words in self._stars(source):
                copy = Node(hop.far, source.column)
                if words[0] != "create" or not _BY_POSITION.isdisjoint(words):
                    self.failing.append((source, hop))
                elif self._inquiry.type(hop.far) != "view" and copy not in self._followed:
                    self._followed.add(copy)
                    self.vanishing.update(() if is_added else [copy])
                    waiting.append(copy)

    def _writers_upset(self, node: Node, is_added: bool) -> Iterator[str]:
        table = bare_words(node.asset)[-1]
        for job, words in recent_statements(self._inquiry, node.asset):
            if words and words[0] in ("insert", "merge", "update", "delete", "copy", "truncate", "replace"):
                after = words[words.index(table) + 1 :] if table in words else []
                lists_columns = after[:1] == ["("] and after[1:2] not in (["select"], ["with"])
                is_positional = words[0] in ("insert", "copy", "replace") and not lists_columns and after[:1] != ["by"]
                names_it = not is_added and str(node.column).lower() in {word.rpartition(".")[2] for word in words}
                if node.column is None or is_positional or names_it:
                    yield job

    def _stars(self, node: Node) -> Iterator[tuple[Hop, list[str]]]:
        """The edges whose statement takes all the columns of its asset, and does not name this one."""
        store, moment = self._inquiry.store, self._inquiry.moment
        edges = holding(store.select("column_edges", where=[Among("source", [node.asset])]), moment).to_pylist()
        columns, texts = (
            set(own_columns(store, node.asset, moment)),
            statement_texts(store, {e["shape_id"] for e in edges}),
        )
        for target, into in grouped(edges, "target").items():
            for shape_id, own in grouped(into, "shape_id").items():
                words = bare_words(texts.get(shape_id, ""))
                copied = {edge["source_column"] for edge in own if edge["how"] == "copy"}
                bare = {word.rpartition(".")[2] for word in words}
                is_unnamed = "*" in bare and str(node.column).lower() not in bare
                if is_unnamed and target not in self._rewritten and (columns <= copied or {node.column, "*"} & copied):
                    yield Hop(target, job=own[0]["job"]), words
