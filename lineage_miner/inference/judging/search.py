"""From sketches to findings, as steps over keyed messages. Spark runs the steps, and so can a loop."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

import msgspec
import numpy as np

from lineage_miner.inference.judging import index
from lineage_miner.inference.judging.groups import group_match
from lineage_miner.inference.judging.matches import Findings, Match
from lineage_miner.inference.judging.overlap import Overlap
from lineage_miner.inference.judging.rows import row_match
from lineage_miner.inference.sketch import Sketch

_TABLES_PER_SHARD, _MOST_SHARDS, _CHILDREN_PER_BUCKET = 40, 512, 20
_UNIONS_OF_A_PART, _PARTS_OF_A_SHAPE, _MOST_CANDIDATES = 12, 3, 60
_ENOUGH_ROWS = 4


class Shape(NamedTuple):
    rows: int
    width: int


class Message(NamedTuple):
    key: str
    body: bytes


Step = Callable[[str, Iterable[bytes]], Iterable[Message]]
Runner = Callable[[list[Step]], list[Message]]
"""Gives the first step each table's name and sketch, and each later step all that the one before sent to a key."""


def in_this_process(sketches: Mapping[str, bytes], steps: list[Step]) -> list[Message]:
    messages = [Message(*each) for each in sketches.items()]
    for step in steps:
        bodies = defaultdict(list)
        for key, body in messages:
            bodies[key].append(body)
        messages = [message for key in bodies for message in step(key, bodies[key])]
    return messages


def candidates(run: Runner, tables: Mapping[str, Shape], opaque: Collection[str]) -> dict[str, list[str]]:
    names = sorted(tables)
    numbers, shards = {name: n for n, name in enumerate(names)}, min(1 + len(names) // _TABLES_PER_SHARD, _MOST_SHARDS)
    lists = run([partial(_post, numbers, shards), _count, _shortlist])
    holders = {names[int(table)]: [names[n] for n in msgspec.json.decode(body)] for table, body in lists}
    parents = {child: list(holders.get(child, ())) for child in opaque}
    for part, whole in _small_parts(holders, tables):
        is_part = tables[part].rows < tables[whole].rows and abs(tables[part].width - tables[whole].width) <= 1
        if is_part and whole in parents and part not in parents[whole] and len(parents[whole]) < _MOST_CANDIDATES:
            parents[whole].append(part)
    return parents


def _small_parts(holders: Mapping[str, list[str]], tables: Mapping[str, Shape]) -> Iterator[tuple[str, str]]:
    """The index gives a union its large parts. A small one has just the rows that such a part lacks, or finds it."""
    by_shape = defaultdict(list)
    for name in sorted(tables):
        by_shape[tables[name]].append(name)
    for whole, listed in holders.items():
        for large in listed:
            rest = Shape(tables[whole].rows - tables[large].rows, tables[large].width)
            yield from ((part, whole) for part in by_shape.get(rest, [])[:_PARTS_OF_A_SHAPE])
    for part in sorted(holders, key=lambda name: (-tables[name].rows, name)):
        yield from ((part, whole) for whole in holders[part][:_UNIONS_OF_A_PART])


def _split(rows: np.ndarray, keys: np.ndarray) -> Iterator[Message]:
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return (
        Message(str(key), part.tobytes()) for key, part in zip(values, np.split(rows[order], starts[1:]), strict=False)
    )


def _post(numbers: dict[str, int], shards: int, table: str, bodies: Iterable[bytes]) -> Iterator[Message]:
    entries = index.entries(numbers[table], Sketch.decode(b"".join(bodies)))
    return _split(entries, (entries["hash"] % np.uint64(shards)).astype(np.int16))


def _count(shard: str, bodies: Iterable[bytes]) -> Iterator[Message]:
    votes = index.votes(np.frombuffer(b"".join(bodies), index.Entry))
    return _split(votes, votes["child"])


def _shortlist(child: str, bodies: Iterable[bytes]) -> Iterator[Message]:
    yield Message(child, msgspec.json.encode(index.shortlist(np.frombuffer(b"".join(bodies), index.Vote))))


def findings(run: Runner, parents: dict[str, list[str]]) -> dict[str, Findings]:
    """Relatives share a bucket, so that a sketch travels to few."""
    children = sorted(parents, key=lambda child: (min([child, *parents[child][:8]]), child))
    buckets = {
        str(start): {child: parents[child] for child in children[start : start + _CHILDREN_PER_BUCKET]}
        for start in range(0, len(children), _CHILDREN_PER_BUCKET)
    }
    wanted: dict[str, set[str]] = defaultdict(set)
    for bucket, pairs in buckets.items():
        for table in {*pairs, *(parent for listed in pairs.values() for parent in listed)}:
            wanted[table].add(bucket)
    found = run([partial(_send, wanted), partial(_compare, buckets)])
    return {child: msgspec.msgpack.decode(body, type=Findings) for child, body in sorted(found)}


def _send(wanted: dict[str, set[str]], table: str, bodies: Iterable[bytes]) -> Iterator[Message]:
    body = msgspec.msgpack.encode((table, b"".join(bodies)))
    return (Message(bucket, body) for bucket in wanted.get(table, ()))


def _compare(buckets: dict[str, dict[str, list[str]]], bucket: str, bodies: Iterable[bytes]) -> Iterator[Message]:
    encoded = dict(map(msgspec.msgpack.decode, bodies))
    sketch = cache(lambda table: Sketch.decode(encoded[table]))
    for child, parents in buckets[bucket].items():
        matches = [match for parent in parents for match in compare(sketch(child), sketch(parent), parent)]
        yield Message(child, msgspec.msgpack.encode(Findings.of(child, sketch(child), matches)))


def compare(child: Sketch, parent: Sketch, name: str) -> list[Match]:
    overlap = Overlap(child, parent)
    by_rows = row_match(overlap, name)
    is_settled = by_rows and by_rows.bits and by_rows.share > 0.9 and len(by_rows.links) >= 0.8 * len(child.columns)
    return [match for match in (by_rows, None if is_settled else group_match(overlap, name)) if match]


def untested(child: Findings) -> list[str]:
    """The parents that may well hold the table, though too few of its rows could be checked in them or in any other."""
    holding = [
        m for m in child.matches if not m.is_grouped and m.share > 0.9 and len(m.links) >= len(child.operands) / 2
    ]
    unsure = [match for match in holding if match.tested < min(_ENOUGH_ROWS, child.rows) and not match.is_exact]
    return [match.parent for match in unsure] if len(unsure) == len(holding) else []
