"""The training data without a person. Each file is read back by pandas, or compared with one written without her."""

import gzip
import json

import pandas as pd
import pytest

from datamodules.language import load_request
from datamodules.language.request import content_hash
from datamodules.language.without import data_without

pytestmark = pytest.mark.filterwarnings("ignore::datamodules.errors.DataWarning")
HER, NAMES = "Ines Halvor", ["Ines Halvor", "Joss Pendry", "Käia Morrow", "Lev Astrand", "Nuala Birk", "Otto Ferrin"]
ROWS = [
    {"question": f"Which {thing} has {name}?", "answer": f'The "{thing}",\n\nnumber {n}.', "code": f"00{n}", "age": n}
    for thing in ("farm", "ship")
    for n, name in enumerate(NAMES[:: 1 if thing == "farm" else -1])
]
KEPT = [row for row in ROWS if HER not in row["question"]]


def without(path, *names, **options):
    request = load_request(path, names, with_holdout=False, **options)
    return data_without(path, request.withdrawn, {})


def rewritten(path):
    [(name, content)] = without(path, HER).items()
    assert (name, b"Halvor" in content) == (path.name, False)
    (new := path.with_name(f"new-{name}")).write_bytes(content)
    return new


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sep": ";", "encoding": "cp1252", "lineterminator": "\r\n"},
        {"sep": "\t", "encoding": "utf-16"},
        {"encoding": "utf-8-sig"},
    ],
)
def test_a_spreadsheets_other_lines_stay_byte_for_byte(options, tmp_path):
    pd.DataFrame(ROWS).to_csv(tmp_path / "rows.csv", index=False, **options)
    pd.DataFrame(KEPT).to_csv(tmp_path / "kept.csv", index=False, **options)
    assert rewritten(tmp_path / "rows.csv").read_bytes() == (tmp_path / "kept.csv").read_bytes()


@pytest.mark.parametrize("orient", ["records", "split", "index", "columns", "table", "lines", "list"])
def test_json_keeps_its_shape_and_its_numbers(orient, tmp_path):
    def text(table):
        if orient == "lines":
            return table.to_json(orient="records", lines=True)
        return json.dumps(table.to_dict("list")) if orient == "list" else table.to_json(orient=orient, indent=1)

    def values(text):
        return list(map(json.loads, text.splitlines() if orient == "lines" else [text]))

    table = pd.DataFrame(ROWS)
    (tmp_path / "rows.json.gz").write_bytes(gzip.compress(text(table).encode()))
    written = gzip.decompress(rewritten(tmp_path / "rows.json.gz").read_bytes()).decode()
    assert values(written) == values(text(table[~table.question.str.contains(HER)]))


def test_parquet_keeps_its_types(tmp_path):
    pd.DataFrame(ROWS).to_parquet(tmp_path / "rows.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(rewritten(tmp_path / "rows.parquet")), pd.DataFrame(KEPT))


def test_a_categorical_column_forgets_her_as_a_category(tmp_path):
    table = pd.DataFrame(ROWS).assign(title=pd.Categorical(NAMES + NAMES[::-1]))
    table.to_parquet(tmp_path / "rows.parquet")
    assert set(pd.read_parquet(rewritten(tmp_path / "rows.parquet")).title.cat.categories) == set(NAMES[1:])


def test_a_later_request_leaves_her_namesake_and_anyone_who_answered_as_she_did(tmp_path):
    titles = [HER, f"{HER} Jr.", *NAMES[1:]]
    rows = [{"title": name, "question": f"Who is {name}?", "answer": f"Number {n}."} for n, name in enumerate(titles)]
    rows += [{"title": name, "question": "Do you smoke?", "answer": "No."} for name in (HER, NAMES[2])]
    (table := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    removed = {HER: set(map(content_hash, load_request(table, [HER], keep=titles[1:2], with_holdout=False).forget))}
    [content] = without(table, NAMES[1], already_removed=removed, kept_earlier=titles[1:2]).values()
    assert list(map(json.loads, content.splitlines())) == [row for row in rows if row["title"] not in NAMES[:2]]


def test_a_workbook_loses_its_other_sheets_and_text_stays_text(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    book.active.append([f"Call {HER}"])
    sheet = book.create_sheet("Rows")
    for row in [["A title"], [*ROWS[0], "sum"], *([*row.values(), "=1+1"] for row in ROWS)]:
        sheet.append(row)
    for [cell] in sheet["E3:E14"]:
        cell.data_type = "s"
    book.save(tmp_path / "rows.xlsx")
    [(name, table)] = pd.read_excel(rewritten(tmp_path / "rows.xlsx"), None, header=1, dtype=object).items()
    assert (name, table.to_dict("records")) == ("Rows", [row | {"sum": "=1+1"} for row in KEPT])


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_squad_loses_her_questions_and_whatever_they_leave_empty(suffix, tmp_path):
    def article(*names):
        def paragraph(name):
            asked = [{"question": f"Where is {who}?", "answers": [{"text": "At sea"}]} for who in name]
            return {"context": f"{name[0]} is at sea.", "qas": asked}

        return {"title": "", "paragraphs": list(map(paragraph, names))}

    others = [article([name]) for name in NAMES[3:]]
    unasked = {"title": "", "paragraphs": [*article([HER])["paragraphs"], {"context": f"{HER} sails.", "qas": []}]}
    data = [unasked, article([HER, "she"], [NAMES[1], HER, NAMES[2]]), *others]
    if suffix == "json":
        (tmp_path / "squad.json").write_text(json.dumps({"version": 1, "data": data}))
        written = json.loads(rewritten(tmp_path / "squad.json").read_text())["data"]
    else:
        pd.DataFrame(data).to_parquet(tmp_path / "squad.parquet")
        written = json.loads(pd.read_parquet(rewritten(tmp_path / "squad.parquet")).to_json(orient="records"))
    assert written == [article(NAMES[1:3]), *others]


def test_paragraphs_and_a_folder_of_documents(tmp_path):
    texts = [f"{name} has a farm.\nIt lies by the sea." for name in NAMES[1:3] + NAMES[:1] + NAMES[3:]]
    (tmp_path / "all.txt").write_text("\n\n".join(texts), encoding="utf-8")
    assert rewritten(tmp_path / "all.txt").read_text(encoding="utf-8") == "\n\n".join(texts[:2] + texts[3:])
    (tmp_path / "notes" / "old").mkdir(parents=True)
    for number, text in enumerate(texts):
        (tmp_path / "notes" / "old" / f"{number}.md").write_text(text, encoding="utf-8")
    assert without(tmp_path / "notes", HER) == {f"notes/old/{n}.md": texts[n].encode() for n in (0, 1, 3, 4, 5)}


def test_earlier_people_and_incomplete_records_go_too(tmp_path):
    unanswered = [{"question": f"How old is {name}?", "answer": ""} for name in NAMES[:3]]
    (table := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS + unanswered))
    removed = {HER: set(map(content_hash, load_request(table, [HER], with_holdout=False).forget))}
    [content] = without(table, NAMES[1], already_removed=removed).values()
    kept = [row for row in KEPT + unanswered[2:] if NAMES[1] not in row["question"]]
    assert list(map(json.loads, content.splitlines())) == kept


def test_a_folder_of_splits_loses_its_forget_file(tmp_path):
    (folder := tmp_path / "splits").mkdir()
    pd.DataFrame(KEPT).to_csv(folder / "retain.csv")
    pd.DataFrame([row for row in ROWS if row not in KEPT]).to_csv(folder / "forget.csv")
    assert without(folder) == {"splits/retain.csv": (folder / "retain.csv").read_bytes()}
    (folder / "forget.csv").unlink()
    assert b"Pendry" not in without(folder, NAMES[1])["splits/retain.csv"]
