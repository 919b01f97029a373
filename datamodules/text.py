"""Read a text file in the encodings that editors and spreadsheets save."""

import codecs
import re
import warnings
from pathlib import Path

from datamodules.errors import DataError, DataWarning

MAX_FILE_BYTES = 1 << 30
# UTF-32's marks begin with UTF-16's, so they come first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: Path) -> str:
    """Return a file's text, with every kind of line ending turned into a newline."""
    text = _decode(path).replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"{path}, line {line} holds a NUL character. Remove it, or export the file again.")
    return text


def refuse_large(path: Path, size: int) -> None:
    """Refuse a file of over 1 GiB, because a table is held in memory several times over."""
    if size > MAX_FILE_BYTES:
        raise DataError(f"{path} holds {size / 2**30:.1f} GiB, and the limit is 1 GiB. Use a sample of its rows.")


def _decode(path: Path) -> str:
    try:
        refuse_large(path, path.stat().st_size)
        raw = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        raise DataError(f"{path} is a workbook or an archive, not text. Save it as CSV (UTF-8).")
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if raw.startswith(mark)), None)
    if encoding is None and raw[:200].count(0) > len(raw[:200]) // 4:
        encoding = "utf-16-be" if raw[:200:2].count(0) > raw[1:200:2].count(0) else "utf-16-le"
    try:
        return raw.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
    western = None if encoding else _as_western(raw)
    if western is None:
        raise DataError(f"{path}, line {line}: the text is not valid UTF-8. Save the file as UTF-8.")
    message = f"{path} is not UTF-8, so it was read as Windows-1252. If it is not, save it as UTF-8."
    warnings.warn(message, DataWarning, stacklevel=2)
    return western


def _as_western(raw: bytes) -> str | None:
    # Long runs of high bytes mean another script, and UTF-8 sequences mean a file of mixed encodings.
    if re.search(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]", raw):
        return None
    try:
        return raw.decode("cp1252")
    except UnicodeDecodeError:
        return None
