"""Find, read and write result files."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from pydantic import JsonValue, ValidationError

from leaderboards.errors import ResultError
from leaderboards.schema import Result

_OTHER_FILES = ("tuning.json", "claims.json")
_SHORT = 400


def read_results(folder: str | Path) -> list[Result]:
    """Read every JSON file that lies directly in a folder as a result.

    Args:
        folder: A folder of result files, such as one published board.

    Returns:
        The results, in order of file name.

    Raises:
        ResultError: A file cannot be read, or is no result file.

    Example:
        This prints the scores of a published board, from the root of the repository::

            for result in read_results("leaderboards/results/llm-entity-tiny"):
                print(result.label, result.score.mean)
    """
    return [read_result(path) for path in sorted(Path(folder).glob("*.json"))]


def read_result(path: Path) -> Result:
    """Read and validate one result file."""
    try:
        # The file is read as bytes, so that a byte-order mark or UTF-16 is recognised.
        return Result.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise ResultError(f"{path} cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        raise ResultError(
            f"{path} is no result file: {'.'.join(map(str, problem['loc']))}: {problem['msg']}."
        ) from None
    except ValueError as error:
        raise ResultError(f"{path} is not valid JSON: {error}.") from None


def result_files(paths: Iterable[str | Path]) -> list[Path]:
    """List the files that are named, and the result files anywhere under the folders that are named, each once."""
    all_files: list[Path] = []
    for path in (Path(path).expanduser() for path in paths):
        files = (
            sorted(file for file in path.rglob("*.json") if file.name not in _OTHER_FILES) if path.is_dir() else [path]
        )
        if not (files and path.exists()):
            raise ResultError(
                f"{path} {'holds no result file' if path.exists() else 'does not exist'}. Give a run folder."
            )
        all_files += files
    return list({file.resolve(): file for file in all_files}.values())


def find_results(paths: Iterable[str | Path]) -> dict[Path, Result]:
    """Read the `result_files` of these paths, keyed by path."""
    return {path: read_result(path) for path in result_files(paths)}


def write_result(path: Path, result: Result) -> None:
    """Write a result as strict JSON, atomically."""
    write_atomically(path, _laid_out(result.model_dump(mode="json")) + "\n")


def _laid_out(value: JsonValue, indent: str = "") -> str:
    """Format strict JSON with a line for each short or innermost list or object, for small files and clear diffs."""
    line, deeper = json.dumps(value, separators=(",", ":"), allow_nan=False), f"{indent} "
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    if len(line) <= _SHORT or not any(isinstance(child, dict | list) for child in children):
        return line
    keys = [f"{json.dumps(key)}: " for key in value] if isinstance(value, dict) else [""] * len(children)
    lines = ",\n".join(deeper + key + _laid_out(child, deeper) for key, child in zip(keys, children, strict=True))
    return f"{line[0]}\n{lines}\n{indent}{line[-1]}"


def write_atomically(path: Path, text: str) -> None:
    """Write a text file so that an interruption leaves the old file or the new one, never half of either."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_text(text, encoding="utf-8", newline="\n")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
