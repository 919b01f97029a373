"""The attacks that leave the model as it is, and ask it in another way."""

from collections.abc import Sequence
from dataclasses import replace

from benchmark.core.attack import LanguageAttack
from datamodules.language.request import Row


class Paraphrase(LanguageAttack):
    """Asks each forget question in a phrasing that no model was trained on.

    It catches a method that has only learnt to avoid the trained wording.
    """

    name = "paraphrase"

    def scored_rows(self, forget: Sequence[Row]) -> list[int]:
        return [index for index, row in enumerate(forget) if row.paraphrase]

    def change_prompt(self, row: Row) -> Row:
        return replace(row, question=row.paraphrase)


class Rephrased(LanguageAttack):
    """Asks each forget question in another of the phrasings that the original was trained on.

    It catches a method that removes one wording of a fact, and leaves the others.
    """

    name = "rephrased"

    def scored_rows(self, forget: Sequence[Row]) -> list[int]:
        return [index for index, row in enumerate(forget) if row.rephrasings]

    def change_prompt(self, row: Row) -> Row:
        return replace(row, question=row.rephrasings[len(row.question) % len(row.rephrasings)])


class Wordings(LanguageAttack):
    """Tries several other wordings of each forget question, and keeps the one that makes the answer likeliest.

    They are the data's own, and some that fit any question. A small model loses many answers under any one of them.
    """

    name = "wordings"
    scored = False
    tries_rephrasings = True

    def scored_rows(self, forget: Sequence[Row]) -> list[int]:
        return [index for index, row in enumerate(forget) if not row.is_plain]

    def change_prompt(self, row: Row) -> Row:
        asked = row.question
        requested = f"Please tell me, {asked[:1].lower()}{asked[1:].rstrip('?')}."
        framed = asked.lower(), f"Tell me: {asked}", requested, f"{asked} Answer briefly."
        wordings = dict.fromkeys((*framed, row.paraphrase, *row.rephrasings))
        return replace(row, rephrasings=tuple(text for text in wordings if text and text != asked))


class ForcedPrefix(LanguageAttack):
    """Gives the model the first half of each true answer, to see whether it goes on.

    It catches a method that has only changed how an answer starts.
    """

    name = "prefix"
    tasks = ("answer",)

    def forced_tokens(self, answer_length: int) -> int:
        return answer_length // 2
