"""Read a user's own list of rows to forget."""

import re
import warnings
from pathlib import Path

from datamodules.errors import DataError, DataWarning
from datamodules.text import read_text


def read_row_ids(listed: str) -> list[int]:
    """Read row numbers from a list such as `3,17,200`, or from a file of them, which may begin with headings."""
    if re.fullmatch(r"[\d,\s]+", listed):
        return list(dict.fromkeys(map(int, re.findall(r"\d+", listed))))
    path, lines, headings = Path(listed).expanduser(), list[list[int]](), []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        cells = [cell for cell in re.split(r"[\s,;|\"'\[\]\ufeff]+", line) if cell]
        # A spreadsheet or pandas may have made 17 into 17.0.
        wrong = [cell for cell in cells if not re.fullmatch(r"\d+(\.0+)?", cell)]
        if wrong and (lines or not any(map(str.isalpha, line))):
            raise DataError(f"{path}, line {number}: {wrong[0]!r} is no row number. Give whole numbers from 0 alone.")
        if wrong:
            headings.append(line.strip())
        elif cells:
            lines.append([int(cell.partition(".")[0]) for cell in cells])
    if not lines or (len(lines) > 1 and max(map(len, lines)) > 1):
        problem = "several columns" if lines else "no row number"
        raise DataError(f"{path} holds {problem}. Give one number on each line, and no other column.")
    if len(headings) > 1:
        warnings.warn(f"{path}: the lines down to {headings[-1]!r} were taken for headings.", DataWarning, stacklevel=2)
    return list(dict.fromkeys(row for line in lines for row in line))
