"""A file's bytes, however they were compressed or archived, a piece at a time."""

from __future__ import annotations

import io
import os
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import filterfalse
from typing import IO, Any

import lz4.frame
import xopen

from lineage_miner.sources.lines import peeked
from lineage_miner.sources.spark.codecs import BLOCK_CODECS
from lineage_miner.sources.spark.logs import has_parts, lacking, local_parts, log_of, part_number

Chunks = Iterator[bytes]
_CUT_SHORT = "its compressed data is cut short"
_CORRUPT = "its compressed data is damaged"
_STEP = 1024 * 1024
_ZLIB: Any = getattr(xopen, "isal_zlib", None) or zlib
"""The quicker one, on the platforms where xopen brings it."""
_DEEPEST_ARCHIVE = 3
_IN_PROGRESS = re.compile(r"\.inprogress$|events_\d+_[^/]+$")
_BY_PRODUCT = re.compile(
    r"(^|/)((__MACOSX|_delta_log|_spark_metadata|_temporary|\.git)/"
    r"|(\._|appstatus_|_started_|_committed_)[^/]*$|(_SUCCESS|\.DS_Store|\.[^/]*\.crc)$)"
)
"""What tools leave beside the files. Any other member is read, or named in a warning."""
_LEADING_DOTS = re.compile(r"^(\.{0,2}/)+")
_PADDING = b"\0\t\n\r\x1a "


class DamagedError(Exception):
    """What follows in a file cannot be read. The message says why."""


class Content:
    """The unpacked bytes of a file or of an archive's member. They can be read once, and end where damage begins."""

    def __init__(self, name: str, chunks: Iterable[bytes]) -> None:
        self.name = name
        self.damage: str | None = None
        """Once the bytes have ended, why they did so early."""
        self.head, self._chunks = peeked(self._until_damage(chunks))

    def __iter__(self) -> Chunks:
        return self._chunks

    def _until_damage(self, chunks: Iterable[bytes]) -> Chunks:
        try:
            yield from chunks
        except DamagedError as error:
            self.damage = str(error)

    @property
    def has_lost_bytes(self) -> bool:
        """Whether it is damaged, and is not just a log whose last block Spark may still be writing."""
        return bool(self.damage) and not (self.damage == _CUT_SHORT and _IN_PROGRESS.search(self.name))

    def raising(self) -> Chunks:
        """The bytes, and then a `DamagedError` if some are lost."""
        yield from self
        if self.has_lost_bytes:
            raise DamagedError(self.damage)


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._left = filter(None, chunks), memoryview(b"")
        self.failure: DamagedError | None = None
        """Why the chunks ended early. Raising it within a read would lose the bytes before it."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            left = self._left or memoryview(next(self._chunks, b""))
        except DamagedError as error:
            left, self.failure = memoryview(b""), error
        count = min(len(buffer), len(left))
        buffer[:count], self._left = left[:count], left[count:]
        return count


def stream_of(chunks: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Stream(chunks))


def opened(path: str) -> io.BufferedReader:
    """A stream with no name, so that its content and not its ending tells how it is compressed."""
    return io.BufferedReader(io.FileIO(os.open(path, os.O_RDONLY)))


def _failure(error: Exception, otherwise: str) -> DamagedError:
    """Our error for any library's error about bad data. Its message is dropped, since it may quote the data."""
    if isinstance(error, DamagedError):
        return error
    return DamagedError(error.strerror if isinstance(error, OSError) and error.strerror else otherwise)


def _steps(stream: Any) -> Chunks:
    """A stream's bytes, in steps that are small beside what has been read, since one that meets damage is lost."""
    total = 0
    while chunk := stream.read1(min(8 + total // 256, 32 * 1024)):
        total += len(chunk)
        yield chunk


def _gunzipped(stream: io.BufferedReader) -> Chunks:
    """A gzip's bytes, in steps like those of `_steps`. The libraries' file objects take padding for a cut member."""
    inflater, packed, total = None, b"", 0
    while packed or (packed := stream.read1(8192)) or inflater:
        if not inflater and not (packed := packed.lstrip(_PADDING)):
            continue
        inflater = inflater or _ZLIB.decompressobj(16 + zlib.MAX_WBITS)
        chunk = inflater.decompress(packed, min(8 + total // 256, 32 * 1024))
        if not (chunk or packed or inflater.eof):
            raise EOFError
        total += len(chunk)
        yield chunk
        inflater, packed = (None, inflater.unused_data) if inflater.eof else (inflater, inflater.unconsumed_tail)


def _unpacked(stream: io.BufferedReader) -> Chunks:
    try:
        head = stream.peek(8)
        if codec := next((codec for magic, codec in BLOCK_CODECS.items() if head.startswith(magic)), None):
            yield from codec(stream)
        elif head.startswith(b"\x1f\x8b"):
            yield from _gunzipped(stream)
        else:
            is_lz4 = head.startswith(b"\x04\x22\x4d\x18")
            plain = lz4.frame.open(stream) if is_lz4 else xopen.xopen(stream, "rb", threads=0)
            yield from iter(partial(stream.read1, _STEP), b"") if plain is stream else _steps(plain)
    except Exception as error:
        raise _failure(error, _CUT_SHORT if isinstance(error, EOFError) else _CORRUPT) from None
    if isinstance(stream.raw, _Stream) and stream.raw.failure:
        raise stream.raw.failure


def _member(open_: Any, cause: str) -> Chunks:
    try:
        with open_() as stream:
            yield from _steps(stream)
    except Exception as error:
        raise _failure(error, cause) from None


def _zip_members(stream: IO[bytes]) -> Iterator[tuple[str, Chunks]]:
    with ExitStack() as stack:
        try:
            seekable = stream if stream.seekable() else _on_disk(iter(partial(stream.read, _STEP), b""), stack)
            archive = zipfile.ZipFile(seekable)
        except Exception as error:
            raise _failure(error, "the zip archive is cut short or damaged") from None
        for entry in filterfalse(zipfile.ZipInfo.is_dir, archive.infolist()):
            cause = "it is encrypted" if entry.flag_bits & 1 else "the zip archive is damaged, or of an unknown kind"
            yield entry.filename, _member(partial(archive.open, entry), cause)


def _tar_members(content: Content) -> Iterator[tuple[str, Chunks]]:
    cause = "the tar archive is cut short or damaged"
    try:
        with tarfile.open(fileobj=stream_of(content), mode="r|") as archive:
            for entry in filter(tarfile.TarInfo.isfile, archive):
                yield entry.name, _member(partial(archive.extractfile, entry), cause)
            # tarfile takes a bad header for the end, which is rightly marked by two empty blocks.
            if archive.fileobj and archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise DamagedError(cause)
    except tarfile.TarError:
        raise DamagedError(cause) from None
    for _ in content.raising():  # a checksum comes last
        pass


def _on_disk(chunks: Iterable[bytes], stack: ExitStack) -> IO[bytes]:
    """A copy that has no name, and that only this process can read."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.writelines(chunks)
    file.seek(0)
    return file


def contents(name: str, stream: io.BufferedReader, depth: int = 0) -> Iterator[Content]:
    """What a file holds: itself, or each member of an archive, named as if that were a folder."""
    try:
        if stream.peek(4).startswith(b"PK\x03\x04"):
            members = _zip_members(stream)
        elif (content := Content(name, _unpacked(stream))).head[257:263] in (b"ustar\0", b"ustar "):
            members = _tar_members(content)
        else:
            yield content
            return
        if depth == _DEEPEST_ARCHIVE:
            raise DamagedError(f"archives are nested more than {_DEEPEST_ARCHIVE} deep")
        found = _member_contents(name, members, depth + 1)
        if (first := next(found, None)) is None:
            raise DamagedError("the archive holds no file to read")
        yield first
        yield from found
    except (DamagedError, OSError) as error:
        yield _lost(name, error)


def _member_contents(archive: str, members: Iterable[tuple[str, Chunks]], depth: int) -> Iterator[Content]:
    """What an archive's members hold. An event log's parts may be in any order, so they wait on disk for the end."""
    logs: dict[str, dict[str, IO[bytes]]] = defaultdict(dict)
    with ExitStack() as stack:
        try:
            for member, chunks in members:
                name = f"{archive}/{_LEADING_DOTS.sub('', member)}"
                if _BY_PRODUCT.search(member):
                    continue
                if has_parts(log_of(name)):
                    logs[log_of(name)][name] = _on_disk(chunks, stack)
                else:
                    yield from contents(name, stream_of(chunks), depth)
        except DamagedError as error:
            yield _lost(archive, error)
        for log, parts in logs.items():
            yield joined(log, ((name, stream_of(parts[name])) for name in sorted(parts, key=part_number)))


def _lost(name: str, error: Exception) -> Content:
    content = Content(name, ())
    content.damage = str(_failure(error, "it cannot be read"))
    return content


def joined(log: str, parts: Iterable[tuple[str, io.BufferedReader]]) -> Content:
    """The one event log that some files make up. Damage to one of them does not lose the others."""

    def chunks() -> Chunks:
        failure, names = None, []
        for name, stream in parts:
            names.append(name)
            try:
                yield from Content(name, _unpacked(stream)).raising()
            except DamagedError as error:
                failure = error
            yield b"\n"  # lest a cut line swallow the next part's first
        if failure:
            raise failure
        if why := lacking(names):
            raise DamagedError(why)

    return Content(log, chunks())


def local_contents(path: str) -> Iterator[Content]:
    """What a file on this machine holds, or the parts of an event log that the path stands for."""

    def parts() -> Iterator[tuple[str, io.BufferedReader]]:
        for file in map(str, local_parts(path)):
            with opened(file) as stream:
                yield file, stream

    try:
        if has_parts(path):
            yield joined(path, parts())
        else:
            with opened(path) as stream:
                yield from contents(path, stream)
    except OSError as error:
        yield _lost(path, error)


def local_block(path: str, start: int, end: int) -> Content:
    """The lines of a plain file that start within a range of its bytes."""

    def chunks() -> Chunks:
        try:
            with opened(path) as stream:
                stream.seek(max(start - 1, 0))
                while start and stream.tell() < end and (line := stream.readline(_STEP)) and line[-1:] != b"\n":
                    pass
                last = b"\n"
                while chunk := stream.read(min(_STEP, max(end - stream.tell(), 0))):
                    yield (last := chunk)
                while last and last[-1:] != b"\n":
                    yield (last := stream.readline(_STEP))
        except OSError as error:
            raise _failure(error, "it cannot be read") from None

    return Content(path, chunks())
