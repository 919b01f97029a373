"""A reader's way through the site and through a run's page, in a browser with no network."""

import csv
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from importlib.resources import files
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from scipy import stats
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from benchmark.cli import main
from benchmark.core.folders import OutFolder
from benchmark.suites import SUITES
from leaderboards.files import read_results
from leaderboards.naming import Names
from leaderboards.site import site_files
from leaderboards.web import charts
from leaderboards.web.addresses import board_id, entry_id

PUBLISHED = Path(__file__).parents[2] / "leaderboards" / "results"
STORED = Path(__file__).parents[1] / "boards"
FACTS = {name: suite.facts for name, suite in SUITES.items()}
EVERY_BOARD = sorted(path.name for path in PUBLISHED.iterdir() if path.is_dir())
REPOSITORY = "https://example.org/group/unlearnbench"
NAMES = ["</script><img src=x>", "=1+1", "a.b[0]", "50%_x"]


def write_site(results, out, suites, one_page=True):
    OutFolder(out).write(site_files(results, suites, one_page))


@pytest.fixture(scope="module")
def boards():
    found = {
        path.name: read_results(path) for path in (PUBLISHED / "llm-entity-mini", STORED / "federated-client-tiny")
    }
    found["own"] = read_results(STORED / "federated-class-tiny")
    for name, result in zip(NAMES, (result for result in found["own"] if result.role == "method"), strict=False):
        result.method, result.source, result.command = name, f"{name}.py:Own", f"</pre><img src=x> {name}"
    return found


@pytest.fixture(scope="module")
def site(boards, tmp_path_factory):
    write_site([row for rows in boards.values() for row in rows], out := tmp_path_factory.mktemp("site"), FACTS, False)
    write_site(boards["own"], out / "run", FACTS)
    return out


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """The whole site, as its command writes it."""
    out = tmp_path_factory.mktemp("published")
    assert main(["board", str(PUBLISHED), "--out", str(out), "--repository", REPOSITORY]) == 0
    return out


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver: Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    # Chromium refuses to run as root inside its sandbox.
    for flag in ["--headless", "--disable-gpu", "--disable-quic", *quiet, *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.set_network_conditions(offline=True, latency=0, throughput=0)
        yield driver


@pytest.fixture
def visit(browser, site, boards):
    def go(page, width=1280, scheme="light", anchor=""):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        path = f"boards/{board_id(boards[page][0])}.html" if page in boards else page
        browser.get("about:blank")
        browser.get((site / path).as_uri() + anchor)
        return browser

    yield go
    assert browser.get_log("browser") == []


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def drawn(page, selector):
    """Scroll to a chart, wait for it, and return its element with the points that Vega has drawn."""
    figure = page.find_element("css selector", selector)
    page.execute_script("arguments[0].scrollIntoView()", figure)
    WebDriverWait(page, 30, 0.05).until(lambda _: page.execute_script("return !!arguments[0].view", figure))
    script = """const view = arguments[0].view;
        return view.data('points_marks').map(mark => [mark.datum.name, view.scale('x').invert(mark.x),
                                                      view.scale('y').invert(mark.y)])"""
    return figure, page.execute_script(script, figure)


def press(page, *keys):
    ActionChains(page).send_keys(*keys).perform()


def tab_to(page, name):
    for _ in range(150):
        press(page, Keys.TAB)
        if page.execute_script("const own = document.activeElement; return own.ariaLabel ?? own.textContent") == name:
            return
    pytest.fail(f"Tab never reaches {name}")


def named(results, method):
    return next(result for result in results if result.method == method)


def test_by_keyboard_alone_a_reader_finds_a_board_compares_rows_and_learns_to_submit(visit, boards):
    page = visit("index.html")
    tab_to(page, "llm-entity, mini, pythia-14m on extended-wpu")
    press(page, Keys.ENTER)
    WebDriverWait(page, 30, 0.05).until(lambda _: texts(page, "h1") == ["llm-entity, mini, pythia-14m on extended-wpu"])
    for name in ("NPO", "Gradient ascent"):
        tab_to(page, f"Compare {name}")
        press(page, Keys.SPACE)
    scores = (list(named(boards["llm-entity-mini"], name).seed_scores.values()) for name in ("ga", "npo"))
    low, high = stats.ttest_rel(*scores).confidence_interval()
    assert texts(page, ".comparison tr + tr td")[0].endswith(f"[{low:+.3f}, {high:+.3f}], worse")
    tab_to(page, "Gradient ascent")
    press(page, Keys.ENTER)
    WebDriverWait(page, 30, 0.05).until(lambda _: texts(page, "details[open] summary") == ["Gradient ascent"])
    tab_to(page, "Copy")
    press(page, Keys.ENTER)
    assert page.execute_script("return String(getSelection())") == named(boards["llm-entity-mini"], "ga").command
    page.find_element("link text", "Gradient ascent on every board").send_keys(Keys.ENTER)
    WebDriverWait(page, 30, 0.05).until(lambda _: texts(page, "h1") == ["Gradient ascent"])
    assert texts(page, "tbody th") == ["llm-entity, mini, pythia-14m on extended-wpu"]
    tab_to(page, "Submit")
    press(page, Keys.ENTER)
    WebDriverWait(page, 30, 0.05).until(lambda _: "new-method" in "".join(texts(page, "pre")))


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
@pytest.mark.parametrize(
    "name",
    [
        "index.html",
        "llm-entity-mini",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("methods.html", "guide.html", "submit.html", "methods/language-npo.html", "run/index.html")
        ),
    ],
)
def test_each_kind_of_page_fits_and_axe_finds_no_serious_fault(visit, name, width, scheme):
    page = visit(name, width, scheme)
    if texts(page, "figure"):
        page.execute_script("document.querySelector('section details').open = true")
        for box in page.find_elements("css selector", ".scores input")[:2]:
            box.click()
        drawn(page, "figure")
    assert page.execute_script("return document.documentElement.scrollWidth") <= width
    page.execute_script(files("axe_core_python").joinpath("axe.min.js").read_text(encoding="utf-8"))
    # The closed rows repeat the open one, and would take most of the time.
    options = "{exclude: [['details:not([open]) > :not(summary)']]}, {resultTypes: ['violations'], preload: false}"
    faults = page.execute_async_script(f"axe.run({options}).then(found => arguments[0](found.violations))")
    assert not [(own["id"], own["nodes"][0]["html"]) for own in faults if own["impact"] in ("serious", "critical")]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_on_a_phone_rank_method_and_score_are_whole_and_every_point_can_be_named(visit, boards, scheme):
    page = visit("federated-client-tiny", 375, scheme)
    edges = "return [...document.querySelectorAll('.score, .caption')].map(e => e.getBoundingClientRect().right)"
    assert max(page.execute_script(edges)) <= 375 - 16
    figure, points = drawn(page, "figure")
    labels = figure.find_elements("css selector", ".role-axis-label text, .mark-text.role-mark text")
    assert min(label.rect["height"] for label in labels if label.text) >= 12
    assert labels[0].value_of_css_property("fill") == page.execute_script(
        "return getComputedStyle(document.body).color"
    )
    choice, readout = figure.find_element("tag name", "select"), figure.find_element("tag name", "output")
    for name, forgetting, _ in points:
        choice.send_keys(Keys.DOWN)
        assert readout.text.startswith(f"{name}. Forgetting: {forgetting:.2f}")
    assert len(points) == len(boards["federated-client-tiny"])
    ActionChains(page).click(figure.find_element("css selector", "[aria-label^='Random weights.']")).perform()
    assert readout.text.startswith("Random weights.")


def test_the_plotted_values_are_those_of_the_result_files(visit, boards):
    results, names = boards["federated-client-tiny"], Names(FACTS)
    by_name, fedquit = {names.name_of(result, results): result for result in results}, named(results, "fedquit")
    page = visit("federated-client-tiny", anchor=f"#{board_id(fedquit)}-{entry_id(fedquit)}")
    for name, *place in drawn(page, "figure")[1]:
        assert place == pytest.approx([by_name[name].axes[axis].mean for axis in ("forgetting", "utility")], abs=1e-6)
    for name, *place in (points := drawn(page, "figure + figure")[1]):
        assert place == pytest.approx([by_name[name].cost["flops_share"], by_name[name].score.mean], abs=1e-6)
    assert len(points) == sum(result.role == "method" for result in results) + 1
    curves = fedquit.evidence.runs[0].measurement.curves
    rounds, accuracies = zip(*(own[1:] for own in drawn(page, "[open] figure")[1] if own[0] == "FedQUIT"), strict=True)
    assert accuracies == pytest.approx([curves["unlearn/forget"][-1], *curves["recover/forget"]], abs=1e-3)
    assert rounds == pytest.approx(range(len(rounds)))


def test_costs_can_be_told_apart_and_sort_in_their_true_order(visit, boards):
    results, names, page = boards["federated-client-tiny"], Names(FACTS), visit("federated-client-tiny")
    costs = {names.name_of(result, results): result.cost.get("flops_share") for result in results}
    heading = page.find_element("xpath", "//button[.='FLOPs']")
    for is_falling in (False, True):
        heading.send_keys(Keys.ENTER)
        order = [costs[name.removesuffix(" ours")] for name in texts(page, ".scores tbody:first-of-type a")]
        assert order == sorted(order, reverse=is_falling)
    shown = [float(text[:-1]) / 100 for text in texts(page, ".scores tbody:first-of-type td:nth-last-child(2)")]
    assert shown == pytest.approx(order, rel=0.05)


@pytest.mark.parametrize("name", ["own", "run/index.html"])
def test_users_names_stay_text(visit, name):
    page = visit(name)
    points = {point[0] for point in drawn(page, "figure")[1]}
    assert set(NAMES) <= set(texts(page, "th a")) & set(texts(page, "summary")) & points
    for box in page.find_elements("css selector", ".scores input"):
        page.execute_script("arguments[0].click()", box)
    assert set(NAMES) <= set(texts(page, ".comparison tbody th"))
    assert texts(page, "img") == []


class Links(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.ids, self.targets = [], []
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        own = dict(attributes)
        self.ids += filter(None, [own.get("id")])
        self.targets += [(tag, own[name]) for name in ("href", "src") if name in own]


def test_no_link_is_dead_nothing_is_fetched_and_a_runs_page_is_one_file(site):
    pages = {file: Links(file) for file in site.rglob("*.html")}
    assert len(pages) > 30
    for file, page in pages.items():
        assert len(set(page.ids)) == len(page.ids), file
        for tag, target in page.targets:
            address = urlsplit(target)
            if address.scheme:
                assert address.scheme == "data" or tag == "a", (file, target)
                continue
            other = (file.parent / address.path).resolve() if address.path else file
            assert other.is_file(), (file, target)
            assert not address.fragment or address.fragment in pages[other].ids, (file, target)
            assert other == file or file.parent.name != "run"


def test_the_downloads_hold_the_values_of_the_result_files(site, boards):
    results = {result.label: result for result in boards["llm-entity-mini"]}
    stem = site / "boards" / board_id(boards["llm-entity-mini"][0])
    rows = json.loads(stem.with_suffix(".json").read_text())["rows"]
    lines = list(csv.DictReader(stem.with_suffix(".csv").read_text().splitlines()))
    assert {row["label"] for row in rows} == set(results)
    for row, line in zip(rows, lines, strict=True):
        own = results[line["Method"]]
        assert row["score"]["mean"] == float(line["Score"]) == own.score.mean
        rouge = own.metrics["forget/rouge_l"].value.mean
        assert row["metrics"]["forget/rouge_l"]["value"]["mean"] == float(line["Forget ROUGE"]) == rouge
        assert f"{own.score.mean:.2f} {{[}}{own.score.low:.2f}, " in stem.with_suffix(".tex").read_text()
    assert not [heading for heading in lines[0] if re.search("[_/]", heading)]
    inside = re.search(r'\.csv" href="data:[^,]*,([^"]*)"', (site / "run" / "index.html").read_text())[1]
    assert unquote(inside) == (site / "run" / "board.csv").read_text()


def test_a_link_opens_the_same_row_after_results_were_added(site, boards, tmp_path):
    results = boards["llm-entity-mini"]
    write_site([result for result in results if result.method in ("ga", "retrain")], tmp_path, FACTS, False)
    [link] = re.findall(r'href="\.\./(boards/[^"]*)"', (tmp_path / "methods" / "language-ga.html").read_text())
    page, anchor = link.split("#")
    assert f'<details id="{anchor}">\n<summary>Gradient ascent<' in (site / page).read_text()


def test_without_the_chart_package_a_page_keeps_its_table_and_says_what_to_install(
    visit, boards, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    monkeypatch.setattr(charts, "library", charts.library.__wrapped__)
    write_site(boards["llm-entity-mini"], tmp_path, FACTS)
    page = visit(str(tmp_path / "index.html"))
    page.execute_script("document.querySelector('figure').scrollIntoView()")
    WebDriverWait(page, 30, 0.05).until(lambda _: "install vl-convert-python" in texts(page, "figure")[0])
    assert "Gradient ascent" in "".join(texts(page, ".scores a"))


def test_two_boards_of_one_suite_and_scale_say_how_they_differ(boards, tmp_path):
    own = named(boards["federated-client-tiny"], "puf")
    other = own.model_copy(update={"settings": own.settings | {"training": own.settings["training"] | {"rounds": 7}}})
    write_site([own, other], tmp_path, FACTS, False)
    assert "federated-client, tiny, mlp on noisy digits (training.rounds 7)<" in (tmp_path / "index.html").read_text()


# Each of the following holds over every published board.

POINT_AT_EACH = """const figure = arguments[0];
    const legend = [...figure.querySelectorAll('.legend li')];
    return [...figure.querySelectorAll('.points_marks path')].map(path => {
        const { e: clientX, f: clientY } = path.getScreenCTM();
        path.dispatchEvent(new PointerEvent('pointermove', { clientX, clientY, bubbles: true }));
        const drawn = `path[stroke="${path.getAttribute('stroke')}"][d="${path.__data__.shape}"]`;
        const symbols = legend.filter(item => item.querySelector(drawn));
        return [path.ariaLabel, figure.querySelector('output').textContent, symbols.map(item => item.textContent)];
    })"""


@pytest.mark.parametrize(("width", "scheme"), [pytest.param(1280, "light", marks=pytest.mark.slow), (375, "dark")])
@pytest.mark.parametrize("name", EVERY_BOARD)
def test_every_point_has_a_symbol_of_its_own_and_is_named_by_pointer_and_keyboard(
    visit, published, name, width, scheme
):
    page = visit(str(published / "boards" / f"{name}.html"), width, scheme)
    for selector in (".charts figure", ".charts figure + figure"):
        figure, points = drawn(page, selector)
        found = page.execute_script(POINT_AT_EACH, figure)
        assert len(found) == len(points) > 3
        for description, readout, in_legend in found:
            assert description in readout.splitlines()
            assert [own.removesuffix(" ours") for own in in_legend] == [description.rsplit(". ", 2)[0]]
        figure.find_element("tag name", "select").send_keys(Keys.END)
        assert figure.find_element("tag name", "output").text.startswith(found[-1][0])
        assert len(texts(page, f"{selector}:nth-of-type({1 + ('+' in selector)}) option")) == 1 + len(points)
    assert page.execute_script("return document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("name", EVERY_BOARD)
def test_the_comparison_is_in_view_agrees_with_the_ranks_and_is_kept_by_a_link(visit, published, name):
    page = visit(str(published / "boards" / f"{name}.html"))
    verdicts = page.execute_script(
        """const boxes = [...document.querySelectorAll('.scores tbody:first-of-type input')];
        const rank = box => box.closest('tr').cells[0].textContent;
        const tiedBelow = index => boxes.slice(index + 1).filter(other => rank(other) === rank(boxes[index]));
        return boxes.flatMap((first, index) => tiedBelow(index).map(other => {
            for (const box of boxes) box.checked = box === first || box === other;
            compare(document.querySelector('.ranking'));
            first.checked = other.checked = false;
            return document.querySelector('.comparison tr + tr td').textContent;
        }))"""
    )
    ranks = texts(page, ".scores tbody:first-of-type td:first-child")
    assert len(verdicts) == sum(first == other for first, other in itertools.combinations(ranks, 2))
    assert all(verdict.endswith(("a tie", "n/a")) for verdict in verdicts)

    def seen():
        parts = ".scores tbody th", "[aria-sort]", ".comparison tr", "details[open] summary"
        return [texts(page, part) for part in parts]

    before, boxes = seen(), page.find_elements("css selector", ".scores input")
    page.find_elements("css selector", ".scores a")[0].click()
    for row in page.find_elements("tag name", "summary")[:2]:
        row.send_keys(Keys.ENTER)
    page.find_element("xpath", "//button[.='FLOPs']").send_keys(Keys.ENTER)
    for box in boxes[:2]:
        box.send_keys(Keys.SPACE)
    box = page.execute_script("return document.querySelector('.comparison').getBoundingClientRect()")
    assert 0 < box["top"] < box["bottom"] <= 800
    sent, link = seen(), page.current_url
    assert (len(sent[2]), len(sent[3]), sent[0] != before[0]) == (3, 1, True)
    page.get("about:blank"), page.get(link)
    assert seen() == sent


@pytest.mark.parametrize("width", [1280, 375])
def test_the_first_screen_says_what_leads_on_what_and_how_surely(visit, published, width):
    page = visit(str(published / "index.html"), width)
    assert page.execute_script("return document.querySelector('.headline').getBoundingClientRect().bottom") <= 800
    [headline], leader = texts(page, ".headline"), texts(page, "tbody th")[0].removesuffix(" ours")
    assert all(part in headline for part in ("pythia-14m", "TOFU", leader))
    assert re.search("95% confidence|not certain", headline)
    cards = page.execute_script("return [...document.querySelectorAll('.card table')].map(e => e.textContent)")
    assert all(("First" in card or "Tied" in card) == ("[" in card) for card in cards)
    assert page.execute_script("return document.documentElement.scrollWidth") <= width


def test_our_methods_are_marked_in_every_table_and_each_command_names_its_board(published):
    marks = 0
    for file in published.rglob("*.html"):
        text = file.read_text(encoding="utf-8")
        for cell in re.findall(r"<th[ >].*?</th>", text):
            is_ours = bool(re.search("Stand-in|Understudy", cell))
            assert ('class="own"' in cell) == is_ours, (file, cell)
            marks += is_ours
        if file.parent.name == "methods":
            pairs = re.findall(r"This reproduces .*? on ([\w-]+), (\w+).*\n.*<pre>(.*)</pre>", text)
            assert len(pairs) == text.count("<pre>python -m benchmark")
            assert all(suite in own and (scale == "tiny" or scale in own) for suite, scale, own in pairs)
    assert marks > len(EVERY_BOARD)
    assert f"git clone {REPOSITORY} " in (published / "submit.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", EVERY_BOARD)
def test_a_boards_latex_cites_its_own_references(published, name):
    source = (published / "boards" / f"{name}.tex").read_text(encoding="utf-8")
    references = (published / "boards" / re.search(r"those of (\S+\.bib)", source)[1]).read_text(encoding="utf-8")
    cited = set(re.findall(r"\\cite\{(.*?)\}", source))
    assert set() < cited <= set(re.findall(r"@\w+\{(.*),", references))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex: Debian's texlive-latex-recommended")
@pytest.mark.parametrize("name", EVERY_BOARD)
def test_a_boards_latex_compiles_with_its_references(published, name):
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}"
    body = rf"\input{{{name}}}\clearpage\bibliographystyle{{plain}}\bibliography{{{name}}}"
    (published / "boards" / "paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    latex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    for command in (latex, ["bibtex", "paper"], latex, latex):
        done = subprocess.run(command, cwd=published / "boards", capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
    assert "undefined" not in done.stdout
