"""Publish a run on its suite's board, and make its set-up the protocol.

Run it as `python -m scripts.publish runs/SUITE-SCALE`. It prints the table for `docs/results.md`.
"""

import argparse
import json
from pathlib import Path

from benchmark.submission import protocols
from leaderboards import scales, tables
from leaderboards.errors import ResultError
from leaderboards.files import COMPRESSED_SUFFIX, files_in, find_results, read_result, read_results, write_result
from leaderboards.grouping import boards_of

RESULTS = Path(scales.__file__).with_name("results")


def publish(run: Path, published: Path = RESULTS, protocols_file: Path = protocols.FILE) -> str:
    """Write the run's results and protocol, and return the board as Markdown.

    A published entry stays if the run has none of its name, and it can stand on one board with the run's.
    """
    results = find_results([run / "results"])
    entries = {(one.label, one.source) for one in results.values()}
    if len(boards_of(list(results.values()))) != 1 or len(entries) < len(results):
        raise ResultError(f"{run} holds the results of several runs. Run the board into a new --out.")
    original = next(one for one in results.values() if one.method == "original")
    board = published / (name := f"{original.suite}-{original.scale}")
    for path in files_in(board):
        earlier = read_result(path)
        if (earlier.label, earlier.source) in entries or len(boards_of([original, earlier])) > 1:
            path.unlink()
    for path, result in results.items():
        write_result(board / f"{path.stem}{COMPRESSED_SUFFIX}", result)
    stored = json.loads(protocols_file.read_text(encoding="utf-8"))
    stored[name] = protocols.Protocol(
        suite_version=original.suite_version,
        seeds=len(original.seeds),
        set=stored.get(name, {}).get("set", {}),
        data=original.data.hash,
        rules=protocols.hash_rules(original.evidence.rules),
        settings=original.settings,
    ).model_dump()
    protocols_file.write_text(json.dumps(dict(sorted(stored.items())), indent=1) + "\n", encoding="utf-8")
    return tables.markdown(tables.board(read_results(board))[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m scripts.publish", description=__doc__)
    parser.add_argument("run", type=Path, help="the run's folder")
    try:
        print(publish(parser.parse_args().run))
    except ResultError as error:
        parser.exit(2, f"error: {error}\n")
