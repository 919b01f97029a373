"""Tell from a table's columns how it holds its training data, and read a record in that layout."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple, dataclass, replace
from functools import cached_property

from datamodules.errors import DataError
from datamodules.language.conversations import Turn, answer_turn, read_history, read_turns
from datamodules.records import Record, lacking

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
_CONVERSATIONS = ("messages", "conversations", "conversation")
_DOCUMENTS = ("text", "document", "content", "body")
BESIDE_THE_QUESTION = {"system": ("system", "system_prompt"), "input": ("input", "context")}
"""These columns are part of the prompt. Beside `question` and `answer`, they are read only if a setting says so."""
_PAIRED = {name for pair in (_PLAIN_PAIR, *_OTHER_PAIRS) for name in pair}
KNOWN_COLUMNS = {*_PAIRED, *_CONVERSATIONS, *_DOCUMENTS}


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
            layout = cls(messages=messages)
        elif not columns & _PAIRED and (text := _first(_DOCUMENTS, columns)):
            return cls(text=text)
        else:
            layout = cls._paired(record, None, None)
        if layout.messages or (layout.question, layout.answer) in _OTHER_PAIRS:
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
        pairs = [(question or first, answer or second) for first, second in (_PLAIN_PAIR, *_OTHER_PAIRS)]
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
        if self.messages:
            turns += read_turns(record.structure(self.messages), where(self.messages))
        elif self.question and self.answer:
            if self.question == "prompt" and _holds_turns(record, self.question):
                turns += read_turns(record.structure(self.question), where(self.question), are_trained=False)
            else:
                parts = [record.get(self.question), record.get(self.input)]
                turns.append(Turn("user", "\n\n".join(filter(None, parts)) or record.text(self.question)))
            if self.answer == "completion" and _holds_turns(record, self.answer):
                turns += read_turns(record.structure(self.answer), where(self.answer))
            else:
                turns.append(answer_turn(record.text(self.answer)))
        if not any(turn.role == "system" and turn.text for turn in turns):
            turns.insert(0, Turn("system", record.get(self.system)))
        return [turn for turn in turns if turn.text]


def _holds_turns(record: Record, column: str) -> bool:
    cell = record.structure(column)
    is_list = isinstance(cell, list) and bool(cell) and isinstance(cell[0], dict)
    return column in record.nested or (is_list and {"role", "content"} <= cell[0].keys())


def _first(names: Iterable[str], columns: Collection[str]) -> str | None:
    return next((name for name in names if name in columns), None)


def _required(record: Record, part: str, column: str | None) -> str | None:
    if problem := lacking(record.table, record.cells, [column or part]):
        raise DataError(
            f"{problem} Say which it is: --set columns.{part}=NAME. Read without that are question and answer, "
            "instruction and output, prompt and completion, messages, conversations, and text."
        )
    return column
