import json
import shutil

from benchmark.speed.release import compare_runs
from leaderboards.files import read_results, result_files, write_result


def test_the_comparison_of_two_runs_sees_a_changed_answer_and_a_changed_metric(cli, quick, tmp_path):
    cli(*quick, "training.epochs=1", "--method", "original")
    first, second = tmp_path / "out", shutil.copytree(tmp_path / "out", tmp_path / "copy")
    same, _, count, *_ = compare_runs(first, second).split()
    assert same == count
    assert "metric values within 0e+00" in compare_runs(first, second)

    rows = next(second.glob("rows/*.jsonl"))
    changed, *rest = rows.read_text().splitlines()
    rows.write_text("\n".join([json.dumps(json.loads(changed) | {"generation": "another"}), *rest]))
    result = read_results(second / "results")[0]
    result.evidence.runs[0].measurement.figures["forget/loss"] += 0.02
    write_result(next(file for file in result_files([second / "results"]) if result.method in file.name), result)
    assert compare_runs(first, second).startswith(f"{int(count) - 1} of {count} answers equal")
    assert "metric values within 2e-02" in compare_runs(first, second)
