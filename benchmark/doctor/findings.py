"""What `doctor` reports: one finding to a line."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A fact about the machine, a note, or the outcome of a check."""

    subject: str
    text: str = ""
    status: Literal["", "ok", "note", "FAILED"] = ""
    details: str = ""
    """A failure's traceback or output is shown at the end of the report."""

    def __str__(self) -> str:
        return f"{self.status:<8}{self.subject}{': ' if self.text else ''}{self.text}"


class Fault(Exception):
    """A check has run and found something wrong. The message says what, in one line."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details
