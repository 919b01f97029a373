"""Result files on disk."""

import json
import os
import re
from pathlib import Path

from leaderboards.schema import Result


def read_results(folder: Path) -> list[Result]:
    return [Result.model_validate_json(path.read_bytes()) for path in sorted(folder.glob("*.json"))]


def write_result(path: Path, result: Result) -> None:
    """Strict JSON, with a line for each innermost list or object, which keeps files short and diffs legible."""
    text = json.dumps(result.model_dump(mode="json"), indent=1, allow_nan=False)
    # A raw newline is never inside a JSON string, so this touches layout only.
    innermost = r"[\[{]\n(?:.*[^\[{\n]\n)+? *[\]}]"
    write_atomically(path, re.sub(innermost, lambda match: json.dumps(json.loads(match[0])), text) + "\n")


def write_atomically(path: Path, text: str) -> None:
    """Leave the old file or the new one, never half of either."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_text(text, encoding="utf-8", newline="\n")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
