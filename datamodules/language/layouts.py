"""Tell from a table's columns how it holds its training data, and read a record in that layout."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

from datamodules.errors import DataError
from datamodules.language.conversations import ROLE_KEYS, ROLES, Turn, answer_turn, read_history, read_turns, text_of
from datamodules.records import Record, require_columns, to_records
from datamodules.tables import TURN_KEYS

EARLIER_TURNS = "earlier_turns"
_PLAIN_PAIR = "question", "answer"
_OTHER_PAIRS = (
    ("instruction", "output"),
    ("instruction", "response"),
    ("prompt", "completion"),
    ("prompt", "response"),
    ("question", "response"),
    ("query", "response"),
    ("input", "output"),
)
# One of these columns alone, such as `user`, may stand beside documents too.
_RARER_PAIRS = (
    *((question, "chosen") for question in ("prompt", "question", "instruction", "input")),
    *((question, "answer") for question in ("prompt", "instruction", "query")),
    ("input", "preferred_output"),
    ("question", "answers"),
    ("questions", "answers"),
    ("q", "a"),
    ("input_text", "output_text"),
    ("human", "assistant"),
    ("user", "assistant"),
    ("context", "response"),
    ("problem", "solution"),
)
_CONVERSATIONS = ("messages", "conversations", "conversation", "contents")
_MAY_HOLD_TURNS = ("prompt", "input", "completion", "chosen", "preferred_output")
_DOCUMENTS = ("text", "document", "content", "body")
BESIDE_THE_QUESTION = {
    "system": ("system", "system_prompt", "system_instruction", "systeminstruction"),
    "input": ("input", "context"),
}
"""These columns are part of the prompt. Beside `question` and `answer`, they are read only if a setting says so."""
_PAIRED = {name for pair in (_PLAIN_PAIR, *_OTHER_PAIRS) for name in pair}
KNOWN_COLUMNS = {*_PAIRED, *_CONVERSATIONS, *_DOCUMENTS, *(name for pair in _RARER_PAIRS for name in pair)}


@dataclass(frozen=True)
class Layout:
    """A layout names the columns that hold each part. It has a `text`, `messages`, or a `question` and an `answer`."""

    question: str | None = None
    answer: str | None = None
    input: str | None = None
    system: str | None = None
    history: str | None = None
    messages: str | None = None
    text: str | None = None

    @classmethod
    def of(cls, record: Record, named: Mapping[str, str | None]) -> "Layout":
        """Return the layout of a record's columns. `named` has those that the user has named, or turned off."""
        columns, question, answer = record.cells.keys(), named.get("question"), named.get("answer")
        if question in columns and answer is None and (question in _CONVERSATIONS or question in record.nested):
            layout = cls(messages=question)
        elif named.get("text"):
            return cls(text=_required(record, "text", named["text"]))
        elif question or answer:
            layout = cls._paired(record, question, answer)
        elif set(_PLAIN_PAIR) <= columns:
            layout = cls(*_PLAIN_PAIR)
        elif messages := _first(_CONVERSATIONS, columns):
            layout = cls(messages=messages, answer=_first(["chosen"], columns))
        elif not columns & _PAIRED and "chosen" in columns:
            layout = cls(messages="chosen")
        elif not columns & _PAIRED and (text := _first(_DOCUMENTS, columns)):
            if any(record.cells.get(key, "").lower() in ROLES for key in ROLE_KEYS):
                raise DataError(
                    f"{record.table} has one turn in each row, so its conversations are in pieces. Give each "
                    "conversation one record, with its turns as a list in `messages`."
                )
            return cls(text=text)
        else:
            layout = cls._paired(record, None, None)
        if layout.messages or (layout.question, layout.answer) in (*_OTHER_PAIRS, *_RARER_PAIRS):
            others = columns - {layout.question}
            found = {part: _first(names, others) for part, names in BESIDE_THE_QUESTION.items()}
            if layout.question:
                layout = replace(layout, input=found["input"], history=_first(["history"], others))
            layout = replace(layout, system=found["system"])
        chosen = {
            part: named[part] and _required(record, part, named[part]) for part in named.keys() & BESIDE_THE_QUESTION
        }
        return replace(layout, **chosen)

    @classmethod
    def _paired(cls, record: Record, question: str | None, answer: str | None) -> "Layout":
        pairs = [(question or first, answer or second) for first, second in (_PLAIN_PAIR, *_OTHER_PAIRS, *_RARER_PAIRS)]
        question, answer = max(pairs, key=lambda pair: len(record.cells.keys() & pair))
        return cls(_required(record, "question", question), _required(record, "answer", answer))

    @cached_property
    def columns(self) -> set[str]:
        """These columns are read."""
        return {EARLIER_TURNS, *filter(None, astuple(self))}

    def turns(self, record: Record) -> list[Turn]:
        """Return a record's conversation. A question and its answer are a conversation of two turns."""

        def where(column: str) -> str:
            return f"{record.source}: {column!r}"

        turns = []
        if record.cells.get(EARLIER_TURNS) or EARLIER_TURNS in record.nested:
            turns += read_turns(record.structure(EARLIER_TURNS), where(EARLIER_TURNS), are_trained=False)
        if self.history and (history := record.structure(self.history)):
            turns += read_history(history, where(self.history))
        if self.messages and (record.cells.get(self.messages) or self.messages in record.nested):
            turns += read_turns(record.structure(self.messages), where(self.messages))
        if self.question and _holds_turns(record, self.question):
            turns += read_turns(record.structure(self.question), where(self.question), are_trained=False)
        elif self.question:
            turns.append(Turn("user", "\n\n".join(filter(None, [record.get(self.question), record.get(self.input)]))))
        if self.answer and not (self.messages and turns and turns[-1].role == "assistant"):
            # In unpaired preference data, a completion that is labelled false is what the model must not say.
            is_trained = self.answer != "completion" or record.cells.get("label", "").lower() != "false"
            if _holds_turns(record, self.answer):
                answer = read_turns(record.structure(self.answer), where(self.answer), is_trained)
            else:
                answer = [answer_turn(_answer(record, self.answer), is_trained)]
            # A chosen answer may come with its whole conversation.
            turns = answer if answer and answer[0].role != "assistant" else turns + answer
        if not any(turn.role == "system" and turn.text for turn in turns):
            # Gemini's and Bedrock's system prompts come in parts.
            has_parts = _first_keys(record, self.system or "") & {"text", "parts"}
            system = record.structure(self.system or "") if has_parts else record.get(self.system)
            turns.insert(0, Turn("system", text_of(system, where(self.system or ""))))
        return [turn for turn in turns if turn.text]


def unnested(record: Record) -> Iterator[Record]:
    """Yield a record for each question of one of SQuAD's articles. Any other record is yielded as it is."""
    paragraphs = record.nested.get("paragraphs", ())
    if not paragraphs or not all(isinstance(one, dict) and isinstance(one.get("qas"), list) for one in paragraphs):
        yield record
        return
    title = record.get("title").replace("_", " ")
    questions = [{"title": title, "context": context} | question for context, question in questions_of(paragraphs)]
    yield from to_records(record.source.replace(", record ", ", article "), questions)


def questions_of(paragraphs: Iterable[Any]) -> list[tuple[Any, dict[str, Any]]]:
    """Return the questions of one of SQuAD's articles, each after its paragraph's text."""
    return [
        (own.get("context"), question) for own in paragraphs for question in own["qas"] if isinstance(question, dict)
    ]


def _answer(record: Record, column: str) -> str:
    """Return a cell's answer. Of SQuAD's `answers`, a model is trained on the first."""
    if column != "answers":
        return record.get(column)
    if (answers := record.structure(column)) is None:
        if record.get(column).startswith("{'"):
            raise DataError(f"{record.source}: 'answers' holds arrays as NumPy prints them. Save the table as JSON.")
        return record.get(column)
    while answers and isinstance(answers, list | dict):
        answers = answers[0] if isinstance(answers, list) else answers.get("text")
    return text_of(answers or "", record.source)


def _holds_turns(record: Record, column: str) -> bool:
    """Say whether a prompt or an answer is made of turns. Other JSON in a CSV cell is only text."""
    if column not in _MAY_HOLD_TURNS:
        return False
    keys = _first_keys(record, column)
    return (
        "messages" in keys or any(turn <= keys for turn in TURN_KEYS) or (column in record.nested and column != "input")
    )


def _first_keys(record: Record, column: str) -> set[str]:
    """Return the keys of the object in a cell, or of the first in its list."""
    cell = record.structure(column)
    first = cell[0] if isinstance(cell, list) and cell else cell
    return set(first) if isinstance(first, dict) else set()


def _first(names: Iterable[str], columns: Collection[str]) -> str | None:
    return next((name for name in names if name in columns), None)


def _required(record: Record, part: str, column: str | None) -> str | None:
    fix = (
        f"Say which it is: --set columns.{part}=NAME. Read without that are question and answer, "
        "instruction and output, prompt and completion or chosen, messages, conversations, and text."
    )
    require_columns(record.table, record.cells, [column or part], fix)
    return column
