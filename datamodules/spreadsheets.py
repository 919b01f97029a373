"""Read the records below a header: from CSV and TSV files, and from Excel workbooks."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, time
from pathlib import Path
from typing import Any

from datamodules.errors import DataError, warn
from datamodules.records import MISSING, Record, clean, column_name, require_columns
from datamodules.text import MAX_FILE_BYTES, refuse_large

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 20
_COMPARED_ROWS = 1000
_FORMULA = re.compile(r"'*[=+@-]")
_NUMBER = re.compile(r"\W*\d[\d\W]*(e[+-]?\d+)?", re.IGNORECASE)
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
"""This is how a spreadsheet's row of sums begins."""

Line = tuple[str, list[str]]
"""This is where a row stands, and its cells."""


def defused(cell: str) -> str:
    """Escape a CSV cell so that no spreadsheet takes it for a formula. Reading takes the apostrophe off again."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def header_of(text: str, known: Collection[str]) -> list[str]:
    """Return the headings that text would have as a table."""
    return _find_header(text, known)[2]


def has_header(text: str, known: Collection[str]) -> bool:
    """Say whether text is a table with two of the `known` columns, or with one of them and no other."""
    columns = header_of(text, known)
    return len(set(columns) & set(known)) >= min(max(len(columns), 1), 2) or text.lstrip().startswith('{"')


def read_delimited(path: Path, text: str, required: Sequence[str], known: Collection[str]) -> list[Record]:
    """Read a CSV or TSV file. Its header is the early row that holds most of the `known` columns."""
    separator, header_lines, columns = _find_header(text, known)
    body = "".join(text.split("\n", header_lines)[header_lines:])
    fix = f"Put double quotes around text that holds {separator!r}."

    def read(quoting: Any) -> list[Record]:
        reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)
        return _records(str(path), _lines(path, reader, header_lines), columns, required, fix)

    # Many programs write tab-separated files with no quoting, so a quotation mark there is only text.
    lines = [line for line in body.split("\n") if line.strip()] if separator == "\t" and '"' in body else []
    if not lines or any(line.count("\t") != len(columns) - 1 for line in lines):
        return read(csv.QUOTE_MINIMAL)
    unquoted = read(csv.QUOTE_NONE)
    try:
        quoted = read(csv.QUOTE_MINIMAL)
    except DataError:
        return unquoted
    return quoted if len(quoted) == len(unquoted) else unquoted


def read_workbook(path: Path, required: Sequence[str], known: Collection[str]) -> list[Record]:
    """Read the first sheet of an `.xlsx` file whose header holds as many of the `known` columns as any."""
    if not (headed := possible_headers(path, known)):
        return []
    most, name, index, rows = headed[0]
    if most and (others := {other for count, other, *_ in headed if count == most} - {name}):
        message = f"{path}: only the sheet {name!r} was read, and not {', '.join(map(repr, sorted(others)))}."
        warn(f"{message} To use all their rows, put them on one sheet.")
    columns = list(map(column_name, rows[index]))
    lines = ((f"{path}, row {number}", cells) for number, cells in enumerate(rows[index + 1 :], start=index + 2))
    return _records(f"{path}, sheet {name!r}", lines, columns, required, "Give every column a heading.")


def possible_headers(path: Path, known: Collection[str]) -> list[tuple[int, str, int, list[list[str]]]]:
    """Return a workbook's early rows, from the one with the most `known` columns.

    Each is given as that count, its sheet's name, its index, and the sheet's rows.
    """
    headed = (
        (len(set(map(column_name, cells)) & set(known)), name, index, rows)
        for name, rows in _sheets(path).items()
        for index, cells in enumerate(rows[:_HEADER_SEARCH_ROWS])
        if any(cells)
    )
    return sorted(headed, key=lambda header: -header[0])


def _find_header(text: str, known: Collection[str]) -> tuple[str, int, list[str]]:
    """Return the separator, the number of lines down to the header's end, and its column names."""
    # The csv module's own limit on a cell is shorter than many documents.
    csv.field_size_limit(MAX_FILE_BYTES)
    early = text.split("\n", _HEADER_SEARCH_ROWS)[:_HEADER_SEARCH_ROWS]
    lines = [line.replace(', "', ',"') + "\n" for line in early]
    candidates = []
    for index, separator in itertools.product(range(len(lines)), _SEPARATORS):
        # A quoted heading may run over several lines.
        reader = csv.reader(lines[index:], delimiter=separator)
        if columns := list(map(column_name, next(reader))):
            rank = len(set(columns) & set(known)), -index, len(columns)
            candidates.append((rank, (separator, index + reader.line_num, columns)))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else (",", 1, [])


def _check_header(where: str, columns: Sequence[str], required: Sequence[str], rows: Sequence[list[str]]) -> None:
    votes = set(map(_is_a_value, columns, itertools.zip_longest(*rows[:_COMPARED_ROWS], fillvalue="")))
    # pandas heads the columns that have no names with 0, 1, 2 and so on.
    is_numbered = all(name == str(number) for number, name in enumerate(filter(None, columns)))
    if votes - {None} == {True} and not is_numbered:
        raise DataError(f"{where} has no header: its first row holds values. Add a first row that names the columns.")
    require_columns(where, columns, required)
    if not any(columns):
        raise DataError(f"{where} has no header in its first {_HEADER_SEARCH_ROWS} rows. Name its columns.")
    if repeated := [name for name, count in Counter(columns).items() if name and count > 1]:
        raise DataError(f"{where} has two columns named {repeated[0]!r}. Rename or remove one.")


def _is_a_value(heading: str, cells: Sequence[str]) -> bool | None:
    """Say whether a heading is like the cells below it. Among texts that seldom repeat, None says that it may be."""
    values = [column_name(cell) for cell in cells if not MISSING.fullmatch(cell)]
    if MISSING.fullmatch(heading) or not values:
        return None
    if all(map(_NUMBER.fullmatch, values)):
        return bool(_NUMBER.fullmatch(heading))
    if heading in values or (heading[-1] in ".?" and all(value[-1] == heading[-1] for value in values)):
        return True
    return None if len(set(values)) > len(values) / 2 else False


def _lines(path: Path, reader: Any, header_lines: int) -> Iterator[Line]:
    while True:
        source = f"{path}, line {header_lines + reader.line_num + 1}"
        try:
            cells = [clean(cell) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise DataError(f"{source}: {error}. Check the row's quotes (\").") from None
        yield source, [cell.removeprefix("'") if _FORMULA.match(cell) else cell for cell in cells]


def _records(where: str, lines: Iterable[Line], columns: list[str], required: Sequence[str], fix: str) -> list[Record]:
    def repeats_header(cells: list[str]) -> bool:
        return len(cells) == len(columns) and all(map(str.__eq__, map(column_name, cells), columns))

    rows = {source: cells for source, cells in lines if any(cells) and not repeats_header(cells)}
    _check_header(where, columns, required, list(rows.values()))
    if _ends_in_totals(list(rows.values())):
        warn(f"{rows.popitem()[0]} holds totals, and was left out.")
    width = 1 + max(index for index, name in enumerate(columns) if name)
    if longer := [source for source, cells in rows.items() if any(cells[width:])]:
        if len(longer) == len(rows):
            fix += " If each row begins with its name, as R writes it, give that column the heading `id`."
        raise DataError(f"{longer[0]} has more cells than the header has columns. {fix}")
    padding = [""] * len(columns)
    return [Record(dict(zip(columns, cells + padding, strict=False)), source) for source, cells in rows.items()]


def _ends_in_totals(rows: Sequence[list[str]]) -> bool:
    """Say whether the last row is the word `Total`, which no other row has, and numbers."""
    first, *others = filter(None, rows[-1]) if rows else [""]
    is_alike = bool(TOTAL.fullmatch(first) and others) and all(map(_NUMBER.fullmatch, others))
    return is_alike and not any(first in cells for cells in rows[:-1])


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the text of each visible sheet's cells. A formula gives the value that was last computed for it."""
    try:
        from openpyxl import load_workbook
    except ModuleNotFoundError:
        raise DataError(f"{path} is read with openpyxl. Run `pip install openpyxl`, or save it as CSV.") from None

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            refuse_large(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            sheets: list[Any] = load_workbook(file, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                # Some programs state a wrong size, at which the rows would be cut off.
                sheet.reset_dimensions()
            return {
                sheet.title: [list(map(_shown, row)) for row in sheet.iter_rows()]
                for sheet in sheets
                if sheet.sheet_state == "visible"
            }
    except DataError:
        raise
    except Exception as error:
        raise DataError(f"{path} does not open as a workbook ({error}). Save it again, or as CSV (UTF-8).") from None


def _shown(cell: Any) -> str:
    """Return a workbook's cell as text. An error, such as `#N/A`, is empty."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, str):
        return clean(unescape(value).replace("\r\n", "\n"))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).upper()
    # A spreadsheet stores 007 as 7 and 25% as 0.25, and its format shows them as they were typed.
    if shape := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format or ""):
        whole, decimals, percent = shape[1], shape[2] or "", shape[3]
        width = len(whole) + len(decimals) + bool(decimals)
        return f"{value * 100 if percent else value:0{width}.{len(decimals)}f}{percent}"
    return f"{value:.15g}"
