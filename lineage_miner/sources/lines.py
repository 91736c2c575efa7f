"""A file's bytes to lines of text, however it was compressed or encoded."""

from __future__ import annotations

import codecs
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

_FALLBACK = "lineage-miner-windows-1252"
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_GZIP = b"\x1f\x8b"
_STEP = 1024 * 1024


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 most likely come from a Windows program."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_FALLBACK, _as_windows_text)


def encoding_of(head: bytes) -> str:
    for mark, encoding in _BOMS:
        if head.startswith(mark):
            return encoding
    if len(head) >= 8 and 0 not in head[:8:2] and set(head[1:8:2]) == {0}:
        return "utf-16-le"
    return "utf-16-be" if len(head) >= 8 and set(head[:8:2]) == {0} and 0 not in head[1:8:2] else "utf-8-sig"


def is_compressed(head: bytes) -> bool:
    return head.startswith(_GZIP)


def decompressed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Spark unpacks files by the ending of their names. This unpacks gzip by its content."""
    chunks = iter(chunks)
    first = next(chunks, b"")
    return _gunzipped(chain([first], chunks)) if is_compressed(first) else chain([first], chunks)


def _gunzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    unpacker = zlib.decompressobj(wbits=31)
    for chunk in chunks:
        while chunk.strip(b"\n\0") or (chunk and not unpacker.eof):
            unpacker = zlib.decompressobj(wbits=31) if unpacker.eof else unpacker  # members may follow one another
            yield unpacker.decompress(chunk, _STEP)
            chunk = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
    yield unpacker.flush()
    if not unpacker.eof:
        raise EOFError("the gzip data is cut short")


def _line_ending(text: str) -> str:
    """Spreadsheets on the Mac end rows with a carriage return alone, but keep line feeds inside cells."""
    text = text.rstrip("\n")
    is_mac = text.count("\r") > max(1, text.count("\n")) and "\r\n" not in text and "\n" not in text[: text.find("\r")]
    return "\r" if is_mac else "\n"


def lines_of(chunks: Iterable[bytes]) -> Iterator[str]:
    """Each line ends in one line feed, but for a last line that had none."""
    chunks = (chunk for chunk in decompressed(chunks) if chunk)
    first = next(chunks, b"")
    encoding = encoding_of(first)
    decoder = codecs.getincrementaldecoder(encoding)(_FALLBACK if encoding == "utf-8-sig" else "replace")
    unfinished: list[str] = []
    ending = ""
    for chunk in chain([first], chunks):
        text = decoder.decode(chunk).replace("\0", "")
        if not ending and ("\n" in text or "\r" in text):
            ending = _line_ending(text)
        *lines, last = text.split(ending or "\n")
        if lines:
            lines[0], unfinished = "".join(unfinished) + lines[0], []
            yield from [line.rstrip("\r") + "\n" for line in lines]
        unfinished.append(last)
    if last := "".join(unfinished):
        yield last
