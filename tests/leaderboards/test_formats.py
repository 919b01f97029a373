"""The board as Markdown, CSV and LaTeX, with its plots and references."""

import csv
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from pybtex.database import parse_string
from scipy import stats

from benchmark.core.folders import OutFolder
from benchmark.suites import SUITES
from leaderboards import catalogue, citations, plots
from leaderboards.comparing import compare
from leaderboards.errors import ResultError
from leaderboards.files import read_result, read_results, write_result
from leaderboards.grouping import boards_of
from leaderboards.site import site_files

PUBLISHED = Path(__file__).parents[2] / "leaderboards" / "results"
STORED = Path(__file__).parents[1] / "boards"
NAMES = ["<script>", "=1+1", "a|b", "50%_x"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    results, out = read_results(STORED / "federated-class-tiny"), tmp_path_factory.mktemp("site")
    for name, result in zip(NAMES, (result for result in results if result.role == "method"), strict=False):
        result.method = name
    suites = {name: suite.facts for name, suite in SUITES.items()}
    OutFolder(out).write(site_files(results + read_results(PUBLISHED / "llm-entity-mini"), suites))
    return out


def test_a_name_stays_text_in_markdown_csv_and_latex(site):
    tokens = MarkdownIt().enable("table").parse((site / "board.md").read_text())
    cells = [token.children for token in tokens if token.type == "inline"]
    assert set(NAMES) <= {own[0].content for own in cells if len(own) == 1 and own[0].type == "text"}
    with (site / "board.csv").open() as file:
        assert {"<script>", "'=1+1", "a|b", "50%_x"} <= {row["Method"] for row in csv.DictReader(file)}
    for name in (r"\textless{}script\textgreater{}", "=1+1", r"a\textbar{}b", r"50\%\_x"):
        assert f" & {name} & " in (site / "board.tex").read_text()


def test_latex_has_arrows_intervals_and_keys_that_the_references_hold(site):
    text, references = (site / "board.tex").read_text(), parse_string((site / "references.bib").read_text(), "bibtex")
    assert re.search(r"& NPO~\\cite\{zhang2024negative\} & 0\.\d\d \{\[\}0\.\d\d, 0\.\d\d\{\]\} &", text)
    assert r"Utility $\uparrow$ & FLOPs $\downarrow$" in text
    assert set(re.findall(r"\\cite\{(.*?)\}", text)) < set(references.entries)
    assert "Not scored" not in text
    assert "attack/" not in text
    left_out = "is not scored for any entry but Sharded adapters in draws 3, 4."
    assert f"{left_out} In draw 3, the original itself keeps only" in text


needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs Debian's texlive-latex-recommended")


def assert_compiles(folder, body, bibliography):
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}"
    body += rf"\clearpage\bibliographystyle{{plain}}\bibliography{{{bibliography}}}"
    (folder / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    latex = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    for command in (latex, ["bibtex", "paper"], latex, latex):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert "undefined" not in done.stdout


@needs_latex
def test_the_tables_compile_with_every_reference(site):
    (site / "all.bib").write_text(citations.bibtex([citations.PROJECT, *catalogue.papers()]), encoding="utf-8")
    assert_compiles(site, r"\input{board}\nocite{*}", "all")


@needs_latex
@pytest.mark.parametrize("board", sorted(path.name for path in PUBLISHED.iterdir() if path.is_dir()))
def test_each_published_table_compiles_with_the_references_that_it_names(board, tmp_path):
    suites = {name: suite.facts for name, suite in SUITES.items()}
    OutFolder(tmp_path).write(site_files(read_results(PUBLISHED / board), suites, one_page=False))
    assert f"{board}.bib" in (tmp_path / "boards" / f"{board}.tex").read_text(encoding="utf-8")
    assert_compiles(tmp_path / "boards", rf"\input{{{board}}}", board)


@pytest.mark.usefixtures("rendered_plots")
def test_a_plot_is_written_in_three_forms_and_no_two_methods_look_alike():
    results = read_results(STORED / "federated-class-tiny")
    starts = {
        name: own[:4] for name, own in plots.rendered(plots.score_against_cost(results), "plot.png", results[0]).items()
    }
    assert starts == {"plot.png": b"\x89PNG", "plot.pdf": b"%PDF", "plot.svg": b"<?xm"}
    method = next(result for result in results if result.role == "method")
    assert len({tuple(plots.style_of(index, method).values()) for index in range(40)}) == 40


def test_results_with_other_settings_get_a_board_of_their_own():
    results = read_results(STORED / "federated-class-tiny")
    results[0].settings["training"]["rounds"] += 1
    assert sorted(map(len, boards_of(results))) == [1, len(results) - 1]


def test_compare_gives_scipys_paired_interval_and_rank_correlation(tmp_path):
    files = [next((STORED / "federated-class-tiny").glob(f"*_{name}_*")) for name in ("fedquit", "ctt")]
    paired = stats.ttest_rel(*(list(read_result(file).seed_scores.values()) for file in files)).confidence_interval()
    assert compare(*files).rows[0][3].endswith(f"[{paired.low:+.3f}, {paired.high:+.3f}]")
    with pytest.raises(ResultError, match="cannot be paired"):
        compare(files[0], next((STORED / "federated-client-tiny").glob("*.json.xz")))

    methods = [result for result in read_results(STORED / "federated-class-tiny") if result.role == "method"][:4]
    for board, scores in {"a": [0.1, 0.2, 0.3, 0.4], "b": [0.1, 0.2, 0.9, 0.8]}.items():
        for result, score in zip(methods, scores, strict=True):
            result.score.mean = score
            write_result(tmp_path / board / f"{result.method}.json", result)
    assert compare(tmp_path / "a", tmp_path / "b").rows[0] == ["Score", "4", "0.80"]


@pytest.mark.parametrize("plot", [plots.score_against_cost, plots.gme_gaps])
def test_dollar_signs_in_a_name_are_no_formula_in_a_plot(plot):
    result = next(own for own in read_results(STORED / "federated-client-tiny") if own.role == "method")
    plot([result.model_copy(update={"method": r"$\mine$"})]).draw_without_rendering()
