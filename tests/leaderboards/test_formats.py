"""The board as Markdown, CSV, LaTeX and a page, and the page in a browser."""

import csv
import os
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from scipy import stats

from leaderboards.comparing import compare
from leaderboards.errors import ResultError
from leaderboards.files import read_result, read_results, write_result
from leaderboards.site import boards_of, write_site

PUBLISHED = Path(__file__).parents[2] / "leaderboards" / "results"
NAMES = ["<script>", "=1+1", "a|b", "50%_x"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    results, out = read_results(PUBLISHED / "federated-class-tiny"), tmp_path_factory.mktemp("site")
    for name, result in zip(NAMES, (result for result in results if result.role == "method"), strict=False):
        result.method, result.command = name, f"</pre><img src=x> {name}"
    write_site(results + read_results(PUBLISHED / "llm-entity-tiny"), out)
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
def page(browser, site):
    browser.get((site / "index.html").as_uri())
    return browser


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def test_a_name_stays_text_in_markdown_csv_and_latex(site):
    tokens = MarkdownIt().enable("table").parse((site / "board.md").read_text())
    cells = [token.children for token in tokens if token.type == "inline"]
    assert set(NAMES) <= {own[0].content for own in cells if len(own) == 1 and own[0].type == "text"}
    with (site / "board.csv").open() as file:
        assert {"<script>", "'=1+1", "a|b", "50%_x"} <= {row["method"] for row in csv.DictReader(file)}
    for name in (r"\textless{}script\textgreater{}", "=1+1", r"a\textbar{}b", r"50\%\_x"):
        assert f" & {name} & " in (site / "board.tex").read_text()


def test_offline_the_page_shows_names_as_text_and_loads_nothing(page):
    assert set(NAMES) <= set(texts(page, "th a")) & set(texts(page, "summary")) & set(texts(page, "svg title"))
    assert (len(texts(page, "script")), texts(page, "img"), page.get_log("browser")) == (1, [], [])
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert texts(page, "g.retrain title") == ["retrain"] * 4


def test_by_keyboard_a_heading_sorts_and_a_name_opens_its_details(page):
    from selenium.webdriver import ActionChains, Keys

    def tab_to(text):
        for _ in range(60):
            ActionChains(page).send_keys(Keys.TAB).perform()
            if page.switch_to.active_element.text == text:
                return
        pytest.fail(f"Tab never reaches {text}")

    def utilities():
        rows = "section:first-of-type table:first-of-type tbody:first-of-type tr"
        column = texts(page, "section:first-of-type thead th").index("Utility") + 1
        return [float(text) for text in texts(page, f"{rows} :nth-child({column})")[:3]]

    tab_to("Utility")
    orders = []
    for _ in range(2):
        ActionChains(page).send_keys(Keys.ENTER).perform()
        orders.append(utilities())
    assert sorted(orders[0], reverse=True) == orders[0] != orders[1] == sorted(orders[1])
    tab_to("retrain")
    ActionChains(page).send_keys(Keys.ENTER).perform()
    assert texts(page, "details[open] summary") == ["retrain"]
    assert "Forget rows by person" in texts(page, "details[open]")[0]


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_at_phone_width_in_either_scheme_the_page_fits_and_its_text_stands_out(page, scheme, is_dark):
    page.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    )
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    page.execute_script("document.querySelectorAll('details').forEach(row => row.open = true)")
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360

    def luminance(selector, part):
        colour = page.execute_script(f"return getComputedStyle(document.querySelector('{selector}')).{part}")
        channels = (((int(value) / 255 + 0.055) / 1.055) ** 2.4 for value in colour[4:-1].split(","))
        return 0.05 + sum(share * channel for share, channel in zip((0.2126, 0.7152, 0.0722), channels, strict=True))

    ground = luminance("body", "backgroundColor")
    assert (ground < 0.5) == is_dark
    for ink in (
        luminance(*pair) for pair in [("td", "color"), ("a", "color"), (".notes", "color"), ("g.retrain", "fill")]
    ):
        assert max(ink / ground, ground / ink) >= 4.5


def test_results_with_other_settings_get_a_board_of_their_own():
    results = read_results(PUBLISHED / "federated-class-tiny")
    results[0].settings["training"]["rounds"] += 1
    assert sorted(map(len, boards_of(results))) == [1, len(results) - 1]


def test_compare_gives_scipys_paired_interval_and_rank_correlation(tmp_path):
    files = [next((PUBLISHED / "federated-class-tiny").glob(f"*_{name}_*")) for name in ("fedquit", "ctt")]
    paired = stats.ttest_rel(*(list(read_result(file).seed_scores.values()) for file in files)).confidence_interval()
    assert compare(*files).rows[0][3].endswith(f"[{paired.low:+.3f}, {paired.high:+.3f}]")
    with pytest.raises(ResultError, match="cannot be paired"):
        compare(files[0], next((PUBLISHED / "federated-client-tiny").glob("*.json.xz")))

    methods = [result for result in read_results(PUBLISHED / "federated-class-tiny") if result.role == "method"][:4]
    for board, scores in {"a": [0.1, 0.2, 0.3, 0.4], "b": [0.1, 0.2, 0.9, 0.8]}.items():
        for result, score in zip(methods, scores, strict=True):
            result.score.mean = score
            write_result(tmp_path / board / f"{result.method}.json", result)
    assert compare(tmp_path / "a", tmp_path / "b").rows[0] == ["Score", "4", "0.80"]
