"""Load a request from a user's data: a folder of splits, one table and some names, or a hub data set of either kind."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from datamodules.errors import DataError, warn
from datamodules.hub import HUB_NAME, download, hub_values
from datamodules.language import splitting
from datamodules.language.neighbours import Embed, propose_neighbours
from datamodules.language.passages import pieces
from datamodules.language.people import People, notes_on
from datamodules.language.question_tables import DOCUMENT_SUFFIXES, Entry, documents_in, read_entries
from datamodules.language.rendered import rendered_answers
from datamodules.language.request import Request, Row, comparable, content_hash, mentions
from datamodules.tables import is_table, read_table, unpacked_name

# Our file name comes first, then the one that the authors of extended WPU use.
_FILE_NAMES = {
    "forget": ("forget", "dpo_forget_idk"),
    "retain": ("retain", "full_retain_qa"),
    "test": ("test", "full_test_set"),
    "holdout": ("holdout",),
    "paraphrases": ("full_set",),
    "all": ("train",),
}
_SPLITS = ("forget", "retain", "test", "holdout")
_Divide = Callable[[Row], list[Row]]
"""This turns a document into its passages, or into its answers if it is a conversation that has been written out."""


def load_request(
    source: str | Path,
    forget: Sequence[str] = (),
    *,
    columns: Mapping[str, str | None] | None = None,
    embed: Embed | None = None,
    with_holdout: bool = True,
    keep: Sequence[str] = (),
    passage_length: int = 2000,
    max_embedded: int | None = None,
    already_removed: Mapping[str, Collection[str]] | None = None,
    kept_earlier: Sequence[str] = (),
    asked_again: Sequence[Row] = (),
) -> Request:
    """Load a request from your own training data. Missing splits are made, and neighbour types proposed.

    The data may be questions and answers, conversations or documents. Each of those goes into one split whole.

    Args:
        source: One table, a folder with `forget` and `retain` tables (`test` and `holdout` are optional), the hub
            name of a data set of either kind, or a folder of text files.
        forget: The names of the people to take out of one table, each before any other form of it. Data with its own
            forget split takes none.
        columns: The data's own name for each of our columns that differs, or None to ignore that column.
        embed: A function that turns texts into vectors, to find indirect neighbours. None compares their words.
        with_holdout: Whether to hold some other people of one table out of all training. Turn it off when the models
            have already been trained on the whole table.
        keep: Names or phrases that could be taken for a name in `forget`, and mean someone or something else.
        passage_length: The number of characters, at most, in each of the passages that documents are cut into.
        max_embedded: The number of rows above which their words are compared, since `embed` would take too long.
        already_removed: The people whom earlier requests removed, each with the `content_hash` of their rows. Rows
            that were nobody's go under the empty name. Whatever has such a row, or may be about such a person, goes
            to the request's `earlier` and into no split, unless this request forgets it too.
        kept_earlier: What those requests were given as `keep`.
        asked_again: The rows of those people. With no `forget`, they are the forget rows, which the data need not have.

    Returns:
        The request, whose `notes` say what was made for it.

    Example:
        This reads a table with the columns `name`, `question` and `answer`::

            request = load_request("people.csv", forget=["Mara Tamafen"], columns={"title": "name"})
    """
    read, notes = _read(source, columns or {}, is_one_table=bool(forget or asked_again)), list[str]()
    if asked_again := () if forget or "forget" in read else asked_again:
        read = {"retain": read.pop("all"), "forget": []}
    elif ("all" in read) != bool(forget):
        raise DataError(
            f"{source} has its own forget rows, so it takes no --forget. Leave it out, or give --data one table."
            if forget
            else f'{source} is one table, so it needs --forget "NAME": whose rows to forget.'
        )
    # Until the end, each conversation and each document is one row.
    entries = {entry.row.source: entry for own in read.values() for entry in own}
    parts = {name: [entry.row for entry in own] for name, own in read.items()}
    _check(parts)
    if forget:
        parts["forget"], parts["retain"] = _take(read["all"], forget, keep, str(source))
        del parts["all"]
    withdrawn = {row.source for row in parts["forget"]}
    if not with_holdout:
        notes += _kept_on_purpose(parts, is_split_by_hand=not forget)
    parts = {name: [row for row in rows if not entries[row.source].lacks] for name, rows in parts.items()}
    divide = _way_to_divide((row for rows in parts.values() for row in rows), passage_length)
    earlier: dict[str, Row] = {}
    if already_removed:
        others = [entry for place, entry in entries.items() if place not in withdrawn]
        earlier = _removed_earlier(others, already_removed, [*keep, *kept_earlier], divide)
        withdrawn |= earlier.keys()
        parts = {name: [row for row in rows if row.source not in earlier] for name, rows in parts.items()}
    if forget and with_holdout:
        parts["holdout"], parts["retain"] = splitting.take_holdout(parts["forget"], parts["retain"])
    spellings = {comparable(row.entity): row.entity for row in reversed(parts["forget"])}
    for name, rows in parts.items():
        parts[name] = [_titled(row, spellings.get(comparable(row.entity), row.entity)) for row in rows]

    def whole(rows: Sequence[Row]) -> tuple[Row, ...]:
        return tuple(part for row in rows for part in _rows_of(row, entries[row.source], divide))

    if (holdout := whole(parts.get("holdout", []))) and forget:
        notes.append(f"{len(holdout)} rows of other people are held out of all training, for the attacks.")
    kept = parts["retain"] + parts.get("test", [])
    if untyped := sum(row.neighbour is None for row in kept):
        embed = None if max_embedded and len(kept) > max_embedded else embed
        kept = propose_neighbours(asked_again or parts["forget"], kept, embed)
        by = "shared names and " + ("sentence embeddings" if embed else "shared words")
        notes.append(f"The neighbour types of {untyped} rows were proposed, from {by}.")
    retain, test = kept[: len(parts["retain"])], kept[len(parts["retain"]) :]
    if not test:
        test, retain = splitting.take_test(retain)
        if not test:
            raise DataError(f"{source} has too few other rows to set test rows aside. Add some.")
        notes.append(f"{len(whole(test))} rows were set aside as test rows, which no method is given.")
    if left_out := whole([row for row in earlier.values() if not entries[row.source].lacks]):
        notes.append(f"{len(left_out)} rows of people who were removed earlier are left out.")
    splits = tuple(asked_again) or whole(parts["forget"]), whole(retain), whole(test), holdout
    return Request(*splits, notes=tuple(notes), earlier=left_out, withdrawn=frozenset(withdrawn))


def load_holdout(
    source: str | Path, request: Request, *, columns: Mapping[str, str | None], passage_length: int
) -> tuple[Row, ...]:
    """Return the rows of a validation file that are about nobody in the request's training data."""
    if not (path := Path(source).expanduser()).exists():
        raise DataError(f"--holdout {source} is not a file. Give it a table of people that the model never saw.")
    entries = [entry for entry in read_entries(path, "holdout", columns) if not entry.lacks]
    known = (*request.forget, *request.earlier, *request.retain, *request.test)
    # A file that was split by rows has some of nearly everyone's, and a model knows those people in part.
    people, texts = {comparable(row.subject) for row in known} - {""}, set(map(content_hash, known))
    named = People(entries, (), "").find(list(dict.fromkeys(row.entity for row in request.forget + request.earlier)))
    divide = _way_to_divide((entry.row for entry in entries), passage_length)
    groups = [list(_rows_of(own.row, own, divide)) for index, own in enumerate(entries) if index not in named.taken]
    strangers = [own for own in groups if not _is_about_any(own[-1], people)]
    rows = tuple(row for own in strangers for row in own if content_hash(row) not in texts)
    if not rows:
        raise DataError(f"Every row of {source} is about someone in the training data. Give --holdout other people.")
    if any(row.is_plain != request.is_running_text for row in rows):
        raise DataError(f"Of {source} and the training data, only one is running text. Give one kind.")
    if left_out := len(entries) - len(strangers):
        warn(f"{source}: {left_out} records are about people in the training data, and serve as no strangers.")
    return rows


def _is_about_any(row: Row, people: Collection[str]) -> bool:
    if row.subject:
        return comparable(row.subject) in people
    text = comparable(row.text)
    return any(name in text and mentions(text, name) for name in people)


def training_files(path: Path) -> list[Path]:
    """List the files of a user's data that hold rows to keep. A hub name has none."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    tables = (
        _find(path, split)
        for split in (("all",) if _find(path, "all") and not _find(path, "forget") else ("retain", "test"))
    )
    return list(filter(None, tables)) or documents_in(path)


def _take(
    entries: Sequence[Entry], forget: Sequence[str], keep: Sequence[str], where: str
) -> tuple[list[Row], list[Row]]:
    """Return the rows of the people to forget, and the other rows."""
    found = People(entries, keep, where).take(forget)
    notes = list(notes_on(found, [entry.row for entry in entries]))
    people = {row.entity for index, row in found.taken.items() if not entries[index].lacks}
    for index, row in found.taken.items():
        if lacks := entries[index].lacks:
            problem = f"{row.source} is about {row.entity!r}, and has no {lacks}"
            # A model has learned an answer even if it had no question.
            if lacks == "question" or row.entity not in people:
                raise DataError(f"{problem}. Fill it in, so that the record can be forgotten.")
            notes.append(f"{problem}. It is neither trained on nor checked.")
    for note in notes:
        warn(note)
    return list(found.taken.values()), [entry.row for index, entry in enumerate(entries) if index not in found.taken]


def _kept_on_purpose(parts: Mapping[str, Sequence[Row]], is_split_by_hand: bool) -> Iterator[str]:
    """Point out the neighbours' rows that name a person to forget, and refuse any other kept row that does."""
    names = {row.entity for row in parts["forget"] if row.entity}
    kept = (row for split in ("retain", "test") for row in parts.get(split, ()))
    # In one table, every other row that names them has been taken, or was given to --keep.
    suspects = [(row, comparable(row.text)) for row in kept if is_split_by_hand or row.is_neighbour]
    for name in sorted(names):
        sought = comparable(name)
        rows = [row for row, text in suspects if sought in text and mentions(text, name)]
        if strays := [row for row in rows if not row.is_neighbour]:
            raise DataError(
                f"{strays[0].location} names {name!r}, who is to be forgotten. Move it to the forget file, or give "
                "it the type direct to keep it."
            )
        if rows:
            yield f"{len(rows)} rows that name {name!r} stay, since their type says so, as {rows[0].location}."


def _removed_earlier(
    entries: Sequence[Entry], removed: Mapping[str, Collection[str]], keep: Sequence[str], divide: _Divide
) -> dict[str, Row]:
    """Return, by their source, the rows that earlier requests removed or may have. Each has its person as `entity`."""
    found = People(entries, keep, "").find(list(removed))
    doubtful = {index: (person, form) for (person, form), own in found.doubts.items() for index in own}
    owners, rows = {known: name for name, hashes in removed.items() for known in hashes}, {}
    for index, entry in enumerate(entries):
        row = entry.row
        own = divide(row) if row.is_plain else [row]
        # A conversation is known by its last answer, since its first may be everyone's greeting.
        hashes = (content_hash(part) for part in own if part.is_plain or part is own[-1])
        names = [owners[known] for known in hashes if known in owners]
        # Someone else may have been asked the same, and have answered alike.
        is_anothers = names and names[0] and row.subject and comparable(row.subject) != comparable(names[0])
        if names and not is_anothers:
            rows[row.source] = replace(row, entity=names[0], neighbour=None, reason="an earlier request removed it")
        elif index in found.taken:
            rows[row.source] = found.taken[index]
        elif index in doubtful:
            person, form = doubtful[index]
            rows[row.source] = replace(row, entity=person, neighbour=None, reason=f"{form!r} may mean them")
    return rows


def _titled(row: Row, entity: str) -> Row:
    return row if row.entity == entity else replace(row, entity=entity)


def _way_to_divide(rows: Iterable[Row], passage_length: int) -> _Divide:
    is_rendered = all(row.is_plain and rendered_answers(row) for row in rows)
    return rendered_answers if is_rendered else partial(_passages, passage_length)


def _passages(length: int, document: Row) -> list[Row]:
    return [replace(document, answer=piece, document=document.answer) for piece in pieces(document.answer, length)]


def _rows_of(row: Row, entry: Entry, divide: _Divide) -> Iterator[Row]:
    """Yield a conversation's answers, or a document's passages. All get the person and the type of `row`."""
    if row.is_plain:
        yield from divide(row)
        return
    for earlier in entry.earlier:
        yield replace(earlier, entity=row.entity, neighbour=row.neighbour, about=row.about, reason=row.reason)
    yield row


def _check(parts: Mapping[str, Sequence[Row]]) -> None:
    """Refuse a mixture of documents and questions, and a row that lacks the title that it needs."""
    first = next(iter(parts.values()))[0]
    has_titles = "all" in parts or any(row.entity for row in parts["forget"])
    for name, row in ((name, row) for name, rows in parts.items() for row in rows):
        if row.is_plain != first.is_plain:
            raise DataError(
                f"Of {first.location} and {row.location}, one is running text and the other a question. "
                "Give data of one kind."
            )
        if has_titles and not row.entity and (name == "forget" or row.is_neighbour):
            raise DataError(
                f"{row.location} needs a title: the person to forget. Fill it in, or name its column with "
                "--set columns.title=NAME."
            )


def _read(source: str | Path, columns: Mapping[str, str | None], is_one_table: bool) -> dict[str, list[Entry]]:
    """Read the entries of each split. One table is returned as the split `all`."""
    path, read = Path(source).expanduser(), partial(read_entries, columns=columns)
    if path.is_file():
        return {"all": read(path, "all")}
    if path.is_dir():
        if is_one_table and not _find(path, "forget") and (table := _find(path, "all") or _of_documents(path)):
            return {"all": read(table, "all")}
        if is_one_table and not _find(path, "forget") and _find(path, "retain"):
            # This is what `unlearn` leaves of a folder of splits.
            return {"all": [entry for file in training_files(path) for entry in read(file, "all")]}
        for split in ("forget", "retain"):
            if not _find(path, split):
                raise DataError(
                    f"{path} has no {split} file. Add {split}.csv (or .tsv, .jsonl, .json, .parquet or .xlsx), "
                    "or give --data one table, with --forget."
                )
        parts = {split: read(file, split) for split in _SPLITS if (file := _find(path, split))}
        if paraphrases := _find(path, "paraphrases"):
            parts["forget"] = _with_paraphrases(parts["forget"], paraphrases)
        return parts
    name, _, configuration = str(source).partition(":")
    if is_table(path) or not HUB_NAME.fullmatch(name) or path.parent.is_dir():
        raise DataError(f"{source} is not a folder or a file. Give --data a table, a folder of splits or a hub name.")
    splits = download(name, configuration or None)
    if {"forget", "retain"} <= splits.keys():
        return {key: read((f"{name}/{key}", hub_values(splits[key])), key) for key in _SPLITS if key in splits}
    if "train" not in splits and len(splits) > 1:
        raise DataError(f"{source} has neither a train split, nor forget and retain (found: {', '.join(splits)}).")
    key = "train" if "train" in splits else next(iter(splits))
    return {"all": read((f"{name}/{key}", hub_values(splits[key])), "all")}


def _of_documents(folder: Path) -> Path | None:
    """Return the folder if its data is text files. Beside a table, such a file is more likely a README."""
    return folder if documents_in(folder) and not any(map(is_table, folder.iterdir())) else None


def _find(folder: Path, split: str) -> Path | None:
    try:
        files = sorted(path for path in folder.iterdir() if unpacked_name(path).stem in _FILE_NAMES[split])
    except OSError as error:
        raise DataError(f"{folder} cannot be read: {error.strerror}.") from None
    matches = [path for path in files if is_table(path)]
    if len(matches) > 1:
        raise DataError(f"{folder} has two {split} files, {matches[0].name} and {matches[1].name}. Keep one.")
    if not matches and split in ("forget", "retain"):
        matches = [path for path in files if path.suffix.lower() in DOCUMENT_SUFFIXES]
    return matches[0] if matches else None


def _with_paraphrases(forget: list[Entry], path: Path) -> list[Entry]:
    records = read_table(path, ["question", "paraphrased_question"])
    known = {
        comparable(record.get("question")): text for record in records if (text := record.get("paraphrased_question"))
    }
    if not any(comparable(entry.row.question) in known for entry in forget):
        warn(f"{path} holds no paraphrase of any forget question.")
    paraphrases = (entry.row.paraphrase or known.get(comparable(entry.row.question), "") for entry in forget)
    return [
        replace(entry, row=replace(entry.row, paraphrase=text)) for entry, text in zip(forget, paraphrases, strict=True)
    ]
