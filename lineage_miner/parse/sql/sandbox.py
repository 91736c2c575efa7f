"""Analysis in a child process, so that no statement can crash or stall its caller.

The compiled parser overflows the C stack on some inputs, backtracks for ever on others, and sees no signals meanwhile.
"""

from __future__ import annotations

import atexit
import faulthandler
import gc
import os
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from itertools import islice, starmap
from typing import IO, NamedTuple

from msgspec import msgpack

from lineage_miner.core.dialects import DIALECTS, SPARK_PLAN, Dialect
from lineage_miner.core.errors import SetupError
from lineage_miner.core.model import Gap, Reason
from lineage_miner.parse.ir import encode
from lineage_miner.parse.sql.engine_lineage import Stated, reconciled, taken_apart, with_stated
from lineage_miner.parse.sql.text.lexer import tokenize
from lineage_miner.parse.sql.text.masking import naming_its_tables

ANALYSER = 13
"""Raise this whenever the same shape would give other effects: stored shapes are then analysed again."""
SECONDS_PER_STATEMENT = 10.0
SECONDS_PER_MEGABYTE = 30.0
MEMORY_BYTES = 1280 * 1024 * 1024
"""For the whole of the parser's process, with its stack."""
_BATCH_SHAPES = 64
_RECURSION_LIMIT = 12_000
_STACK_BYTES = 256 * 1024 * 1024
_LENGTH = struct.Struct("<Q")


class Analysis(NamedTuple):
    text: str
    """What may be stored of the shape: the shape itself, unless some of it did not parse."""
    effects: bytes


def analyser_version() -> str:
    return f"{ANALYSER}+sqlglot.{version('sqlglot')}"


def _request(seconds: float, shapes: list[tuple[str, Dialect]]) -> bytes:
    return msgpack.encode((seconds, [(shape.encode(errors="replace"), dialect.name) for shape, dialect in shapes]))


def _analyses(answer: bytes, shapes: list[str]) -> list[Analysis]:
    pairs = zip(msgpack.decode(answer), shapes, strict=True)
    return [Analysis(shape if text is None else text, effects) for (text, effects), shape in pairs]


def _given_up(shape: str, dialect: Dialect, why: str = "the parser ran out of time or memory") -> Analysis:
    """The analysis of SQL that was not parsed: only the names of its tables, and what its engine stated."""
    if dialect.name == SPARK_PLAN.name:
        return Analysis(shape, encode((Gap(Reason.TOO_COMPLEX, why),)))
    text, stated = taken_apart(shape)
    kept = with_stated(Gap(Reason.TOO_COMPLEX, naming_its_tables(why, tokenize(text, dialect))), stated or Stated(()))
    _, stated = taken_apart(kept)
    assert stated
    return Analysis(kept, encode(reconciled(None, stated)))


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(_LENGTH.pack(len(message)) + message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes | None:
    header = pipe.read(_LENGTH.size)
    if len(header) < _LENGTH.size:
        return None
    [length] = _LENGTH.unpack(header)
    message = pipe.read(length)
    return message if len(message) == length else None


class Sandbox:
    def __init__(self, seconds: float = SECONDS_PER_STATEMENT) -> None:
        self._seconds = seconds
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self.close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._disown)

    def analyse(self, shape: str, dialect: Dialect) -> bytes:
        """The encoded effects of a shape."""
        return self.analysis(shape, dialect).effects

    def analysis(self, shape: str, dialect: Dialect) -> Analysis:
        """The text that may be kept of a shape, and its effects."""
        seconds = self._seconds + SECONDS_PER_MEGABYTE * len(shape) / 1e6
        request = _request(seconds, [(shape, dialect)])
        with self._lock:
            deadline = time.monotonic() + seconds
            answer = self._ask(request)
            # A gap is stored for good, and an early death may have been no fault of this shape.
            if answer is None and time.monotonic() < deadline:
                answer = self._ask(request)
        return _analyses(answer, [shape])[0] if answer else _given_up(shape, dialect)

    def analyses(self, shapes: Iterable[tuple[str, Dialect]]) -> Iterator[Analysis]:
        """The same for each of many shapes, in order. The two processes take turns far less often."""
        shapes = iter(shapes)
        while batch := list(islice(shapes, _BATCH_SHAPES)):
            with self._lock:
                answer = self._ask(_request(self._seconds, batch))
            # Together they had no more time than the least that each has alone.
            yield from _analyses(answer, [text for text, _ in batch]) if answer else starmap(self.analysis, batch)

    def _ask(self, request: bytes) -> bytes | None:
        answer = None
        try:
            child = self._child or self._start()
            assert child.stdin and child.stdout
            with suppress(BrokenPipeError):
                _send(child.stdin, request)
                answer = _receive(child.stdout)
        finally:
            if answer is None:  # also on an interrupt, lest its answer reach the next caller
                self.close()
        return answer

    def _start(self) -> subprocess.Popen[bytes]:
        # Spark puts shipped code on this process's path only. The working directory must not shadow any of it.
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONSAFEPATH": "1"}
        command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
        self._child = child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        assert child.stdout
        if _receive(child.stdout) is None:
            raise SetupError(f"The SQL parser does not start under {sys.executable}. Install lineage-miner there.")
        return child

    def _disown(self) -> None:
        """Forget the child after a fork, since two processes that shared one would read each other's answers."""
        self._child, self._lock = None, threading.Lock()

    def close(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            child.communicate()


def serve() -> None:
    if sys.platform == "linux":  # no other system holds a process to such a limit
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        limit = MEMORY_BYTES if most == resource.RLIM_INFINITY else min(MEMORY_BYTES, most)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, most))
    sys.setrecursionlimit(_RECURSION_LIMIT)
    threading.stack_size(_STACK_BYTES)
    worker = threading.Thread(target=_answer_requests, daemon=True)
    worker.start()
    try:
        worker.join()
    except KeyboardInterrupt:  # the caller got it too, and speaks for both
        os._exit(1)


def _answer_requests() -> None:
    threading.stack_size(0)  # or the watchdog's thread takes as much of the memory as this one
    # Only the child pays for importing sqlglot.
    analysers = {name: import_module(dialect.analyser).analysed for name, dialect in DIALECTS.items()}

    def analysis(shape: bytes, dialect: str) -> tuple[str | None, bytes]:
        given = shape.decode()
        try:
            text, effects = analysers[dialect](given, DIALECTS[dialect])
            return None if text == given else text, encode(effects)
        except RecursionError:
            return _given_up(given, DIALECTS[dialect], "nested too deeply")
        except MemoryError:
            os._exit(1)

    gc.freeze()
    gc.set_threshold(100_000)  # trees are big and short-lived: the usual pace spends much of the time rescanning them
    nowhere = os.open(os.devnull, os.O_WRONLY)
    _send(sys.stdout.buffer, b"ready")
    while request := _receive(sys.stdin.buffer):
        seconds, shapes = msgpack.decode(request)
        faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
        answer = msgpack.encode(list(starmap(analysis, shapes)))
        faulthandler.cancel_dump_traceback_later()
        _send(sys.stdout.buffer, answer)


SANDBOX = Sandbox()
