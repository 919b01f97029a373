"""Training, scoring and generation all tokenise rows with the same encoder."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from typing import cast

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from datamodules.errors import DataError
from datamodules.language.batches import Example
from datamodules.language.request import PINNED_DATE, Row


class Encoder:
    """Turns rows into tokenised examples. Questions go through the tokenizer's chat template, if it has one.

    Args:
        tokenizer: A Hugging Face tokenizer that has an end token.
        system_prompt: A system prompt to put before every question.
        today: The date that a chat template sees, which is fixed so that scores do not drift.

    Example:
        >>> from datamodules.language import generate_world, word_tokenizer
        >>> encoder = Encoder(word_tokenizer(generate_world()))
        >>> example = encoder.encode(Row("", "What is the capital of Italy?", "The capital is Rome."))
        >>> encoder.tokenizer.decode(example.prompt)
        '<|user|>What is the capital of Italy?<|assistant|>'
        >>> encoder.tokenizer.decode(example.labels)
        'The capital is Rome.<|end|>'
    """

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, system_prompt: str | None = None, today: date = PINNED_DATE
    ) -> None:
        if tokenizer.eos_token_id is None:
            raise DataError("The tokenizer has no end token, so answers could not stop. Choose another --model.")
        self.tokenizer, self._system_prompt, self._today = tokenizer, system_prompt, today
        self.eos: int = tokenizer.eos_token_id
        self._special = {i: token.content for i, token in tokenizer.added_tokens_decoder.items() if token.special}
        self._bos = tokenizer.bos_token if tokenizer.encode("a")[:1] == [tokenizer.bos_token_id] else ""
        fields = "".join(f"|replace('%{code}', '{today.strftime('%' + code)}')" for code in "aAbBdHImMpSyY")
        self._clock = "{% macro strftime_now(text) %}{{ text" + fields + " }}{% endmacro %}"
        # A question comes again with each of its wrong answers, and a row with each attack.
        self._prompt, self._labels = cache(self._uncached_prompt), cache(self._uncached_labels)
        # A template may close the answer with a token of its own (Gemma's <end_of_turn>) and not with EOS.
        closing = [i for i in self._labels("Who?", "Nobody", False)[1] if i in self._special]
        self.stop_ids = sorted({self.eos, *(i for i in closing if i != tokenizer.unk_token_id)})

    def encode(self, row: Row) -> Example:
        """Tokenise a row. The labels close with an end token, unless the row is plain text."""
        prompt, labels = self._labels(row.question, row.answer, row.is_plain)
        if row.is_plain:
            # Nothing predicts the first token of a text.
            return Example(prompt, labels, len(labels)) if prompt else Example(labels[:1], labels[1:], len(labels) - 1)
        labels = labels if labels[-1:] == (self.eos,) else (*labels, self.eos)
        return Example(prompt, labels, next(index for index, token in enumerate(labels) if token in self.stop_ids))

    def decode(self, ids: Sequence[int]) -> str:
        """Turn token ids into text, without the special tokens."""
        return cast(str, self.tokenizer.decode(list(ids), skip_special_tokens=True))

    def check(self, rows: Iterable[Row], context: int | None) -> None:
        """Refuse rows that the model would read as something other than their whole text."""
        for row in rows:
            answers = [row.answer, *filter(None, [row.refusal, row.paraphrased_answer, *row.wrong_answers])]
            questions = list(filter(None, [row.paraphrase, *row.rephrasings]))
            for token in self._special.values():
                if not row.is_plain and any(token in text for text in (row.question, *questions, *answers)):
                    raise DataError(
                        f"{row.location} holds {token!r}, a control token of this model. Give plain text: "
                        "the chat template is added for you."
                    )
            forms = [replace(row, answer=text) for text in answers] + [replace(row, question=q) for q in questions]
            for example in map(self.encode, forms):
                if example.bare_length < 1:
                    raise DataError(f"{row.location}: the answer gives no token. Fill it in.")
                if context and len(example.ids) > context:
                    fix = "Shorten the row"
                    if not row.question:
                        fix += " (a corpus: with --set passage_length)"
                    raise DataError(
                        f"{row.location} is {len(example.ids)} tokens long, and the model reads at most "
                        f"{context}. {fix}, or choose another --model."
                    )

    def _uncached_prompt(self, question: str, is_plain: bool) -> tuple[str, tuple[int, ...]]:
        if is_plain:
            return question, self._plain_ids(question)
        if self.tokenizer.chat_template:
            text = self._chat(question)
        else:
            opening = f"{self._system_prompt}\n" if self._system_prompt else ""
            text = f"{self._bos}{opening}Question: {question}\nAnswer:"
        return text, self._ids(text)

    def _uncached_labels(self, question: str, answer: str, is_plain: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
        prompt_text, prompt = self._prompt(question, is_plain)
        if not is_plain and not self.tokenizer.chat_template:
            answer = f" {answer}"
        elif not is_plain and (full := self._chat(question, answer)).startswith(prompt_text):
            answer = full.removeprefix(prompt_text)
        ids = (self._plain_ids if is_plain else self._ids)(prompt_text + answer)
        # Where a token spans the join, cut there: generation starts from the prompt's own tokens.
        return prompt, ids[len(prompt) :] if ids[: len(prompt)] == prompt else self._ids(answer, is_plain)

    def _ids(self, text: str, is_plain: bool = False) -> tuple[int, ...]:
        """Tokenise text.

        In plain text, `<filename>` is only text, even to a model with a control token of that name.
        """
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=is_plain))

    def _plain_ids(self, text: str) -> tuple[int, ...]:
        return self._ids(self._bos) + self._ids(text, is_plain=True)

    def _chat(self, question: str, answer: str | None = None) -> str:
        turns = {"system": self._system_prompt, "user": question, "assistant": answer}
        try:
            text = self.tokenizer.apply_chat_template(
                [{"role": role, "content": content} for role, content in turns.items() if content is not None],
                tokenize=False,
                add_generation_prompt=answer is None,
                date_string=self._today.strftime("%d %b %Y"),
                chat_template=self._clock + self.tokenizer.get_chat_template(),
            )
        except TemplateError as error:
            fix = "Leave out --set system_prompt" if self._system_prompt else "Choose another --model"
            raise DataError(f"The model's chat template refuses the question ({error}). {fix}.") from None
        return cast(str, text)
