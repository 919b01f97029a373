"""Result files, plain and compressed."""

import lzma
from pathlib import Path

import pytest

from leaderboards.errors import ResultError
from leaderboards.files import read_result, read_results, result_files, write_result

BOARD = Path(__file__).parents[1] / "boards" / "classifier-tiny"
PUBLISHED = next(BOARD.glob("*_finetune_*.json.xz"))


def test_a_compressed_file_holds_the_plain_one_and_a_folder_may_mix_them(tmp_path, command):
    result = read_result(PUBLISHED)
    paths = [tmp_path / "a.json.xz", tmp_path / "b.json"]
    for path in paths:
        write_result(path, result)
    assert lzma.decompress(paths[0].read_bytes()) == paths[1].read_bytes()
    assert result_files([tmp_path]) == paths
    assert read_results(tmp_path) == [result, result]
    assert command("verify", tmp_path)[0] == 0
    assert command("compare", *paths)[0] == 0


def test_the_rows_of_a_board_end_in_the_same_bytes_which_git_can_pack_as_a_delta(tmp_path):
    contents = []
    for published in (PUBLISHED, next(BOARD.glob("*_ssd_*"))):
        write_result(tmp_path / published.name, read_result(published))
        contents.append((tmp_path / published.name).read_bytes())
    third = len(contents[0]) // 3
    assert contents[0] != contents[1]
    assert contents[0][-third:] == contents[1][-third:]


DAMAGE = {
    "does not open as an xz file: Compressed file ended": lambda content: content[:-20],
    "does not open as an xz file: Corrupt": lambda content: content[:500] + bytes(8) + content[508:],
    "does not open as an xz file: Input format": lzma.decompress,
    "is not valid JSON: Extra data": lambda content: content + lzma.compress(b"{}"),
    "holds over 1 MiB": lambda _: lzma.compress(bytes(2 << 20), preset=0),
    "is not valid JSON": lambda _: lzma.compress(b"[" * 100_000),
    "is no result file": lambda _: lzma.compress(b"{}"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_or_oversized_file_is_named(message, tmp_path, monkeypatch, command):
    monkeypatch.setattr("leaderboards.files._MAX_MIB", 1)
    (path := tmp_path / "row.json.xz").write_bytes(DAMAGE[message](PUBLISHED.read_bytes()))
    with pytest.raises(ResultError, match=f"row.json.xz .*{message}"):
        read_result(path)
    assert command("verify", path)[0] == 1
    assert command("board", path, "--out", tmp_path / "board")[0] == 2


def test_what_editors_and_systems_hide_in_a_folder_is_no_result(tmp_path):
    folder = tmp_path / ".runs"
    for name in ("a.json", ".ipynb_checkpoints/a-checkpoint.json", "__MACOSX/a.json"):
        write_result(folder / name, read_result(PUBLISHED))
    (folder / "._a.json").write_bytes(b"\0\5\26\7")
    assert (result_files([folder]), len(read_results(folder))) == ([folder / "a.json"], 1)


def test_a_result_of_a_newer_schema_asks_for_an_upgrade(tmp_path):
    (tmp_path / "a.json").write_text('{"schema_version": 99}')
    with pytest.raises(ResultError, match=r"result schema 99.*Upgrade unlearnbench"):
        read_result(tmp_path / "a.json")
