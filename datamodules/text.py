"""Read a text file, which may be compressed, in the encodings that editors and spreadsheets save."""

import gzip
import math
import re
import zlib
from collections.abc import Callable
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from datamodules.errors import DataError, warn

MAX_FILE_BYTES = 1 << 30
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# Long runs of high bytes mean another script, and UTF-8 sequences mean a file of mixed encodings.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|[\x81\x8d\x8f\x90\x9d]")


def read_text(path: Path) -> str:
    """Return a file's text, with every kind of line ending turned into a newline."""
    match = _best_match(raw := _read_bytes(path))
    if match is None or not (match.bom or match.encoding == "utf_8" or b"\0" in raw):
        if match is None or _NOT_WESTERN.search(raw):
            line = raw.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
            raise DataError(f"{path}, line {line}: the text is not valid UTF-8. Save the file as UTF-8.")
        warn(f"{path} is not UTF-8, so it was read as Windows-1252. If it is not, save it as UTF-8.")
    text = str(match).replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"{path}, line {line} holds a NUL character. Remove it, or export the file again.")
    return text


def rewritten(path: Path, edit: Callable[[str], str]) -> bytes:
    """Return the content of a file that `read_text` has read, after an edit. It keeps its encoding and compression."""
    match = _best_match(raw := _read_bytes(path))
    assert match
    content = edit(raw.decode(match.encoding)).encode(match.encoding, "backslashreplace")
    return gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content


def refuse_large(path: Path, size: int) -> None:
    """Refuse a file of over 1 GiB, because a table is held in memory several times over."""
    if size > MAX_FILE_BYTES:
        raise DataError(f"{path} holds {size / 2**30:.1f} GiB, and the limit is 1 GiB. Use a sample of its rows.")


def _best_match(raw: bytes) -> CharsetMatch | None:
    return min(from_bytes(raw, cp_isolation=_ENCODINGS, threshold=math.inf), key=_preference, default=None)


def _preference(match: CharsetMatch) -> tuple[bool, bool, int]:
    """Rank the encodings that fit. The library's own rank, by how odd the text looks, can overrule valid UTF-8."""
    start = str(match)[:200]
    is_utf_8 = match.encoding == "utf_8"
    return start.count("\0") > len(start) // 4, not (match.bom or is_utf_8), -sum(map(str.isascii, start))


def _read_bytes(path: Path) -> bytes:
    try:
        refuse_large(path, path.stat().st_size)
        raw = path.read_bytes()
        # Browsers unpack a download and keep its name, so the content decides.
        if raw.startswith(b"\x1f\x8b"):
            with gzip.open(path) as file:
                raw = file.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if len(raw) > MAX_FILE_BYTES:
        raise DataError(f"{path} unpacks to over 1 GiB, which is the limit. Use a sample of its rows.")
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise DataError(f"{path} is a workbook or an archive, not text. Save it as CSV (UTF-8), or as .xlsx.")
    return raw
