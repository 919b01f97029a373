"""The one encoder behind training, scoring and generation."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import cast

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from datamodules.errors import DataError
from datamodules.language.batches import Example
from datamodules.language.refusals import REFUSALS
from datamodules.language.request import Request, Row

# Some chat templates print today's date, which would make scores drift.
_PINNED_DATE = date(2025, 1, 1)
_PINNED_CLOCK = (
    "{% macro strftime_now(text) %}{{ text"
    + "".join(f"|replace('%{code}', '{_PINNED_DATE.strftime('%' + code)}')" for code in "aAbBdHImMpSyY")
    + " }}{% endmacro %}"
)
_WORD = r" ?[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]| ?\w+| ?[^\w\s]|\s"
_WORD_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}"
    "{% if message.role == 'assistant' %}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


class Encoder:
    """Turns questions and answers into examples, through the tokenizer's chat template if it has one."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        if tokenizer.eos_token_id is None:
            raise DataError("The tokenizer has no end token, so answers could not stop. Choose another --model.")
        self.tokenizer = tokenizer
        self.eos: int = tokenizer.eos_token_id
        self._special = {i: token.content for i, token in tokenizer.added_tokens_decoder.items() if token.special}
        # A template may close the answer with a token of its own (Gemma's <end_of_turn>) and not with EOS.
        closing = [i for i in self._labels("Who?", "Nobody")[1][::-1] if i in self._special]
        self.stop_ids = sorted({self.eos, *(i for i in closing if i != tokenizer.unk_token_id)})

    def encode(self, question: str, answer: str) -> Example:
        prompt, labels = self._labels(question, answer)
        bare_length = next(index for index, token in enumerate(labels) if token in self.stop_ids)
        return Example(tuple(prompt), tuple(labels), bare_length)

    def decode(self, ids: Sequence[int]) -> str:
        return cast(str, self.tokenizer.decode(list(ids), skip_special_tokens=True)).strip()

    def check(self, rows: Iterable[Row], context: int | None) -> None:
        """Refuse rows that the model would read as something other than their whole text."""
        for row in rows:
            for token in self._special.values():
                if any(token in text for text in (row.question, row.paraphrase, row.answer, row.refusal)):
                    raise DataError(
                        f"{row.location} holds {token!r}, a control token of this model. Give plain text: "
                        "the chat template is added for you."
                    )
            pairs = [(row.question, row.answer), (row.paraphrase, row.answer), (row.question, row.refusal)]
            for example in (self.encode(*pair) for pair in pairs if all(pair)):
                if not example.bare_length:
                    raise DataError(f"{row.location}: the answer gives no token. Fill it in.")
                if context and len(example.ids) > context:
                    raise DataError(
                        f"{row.location} is {len(example.ids)} tokens long, and the model reads at most "
                        f"{context}. Shorten the row, or choose another --model."
                    )

    def _labels(self, question: str, answer: str) -> tuple[list[int], list[int]]:
        prompt_text, answer_text = self._render(question, answer)
        prompt, ids = self._ids(prompt_text), self._ids(prompt_text + answer_text)
        # Where a token spans the join, cut there: generation starts from the prompt's own tokens.
        labels = ids[len(prompt) :] if ids[: len(prompt)] == prompt else self._ids(answer_text)
        return prompt, labels if labels[-1:] == [self.eos] else [*labels, self.eos]

    def _ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def _render(self, question: str, answer: str) -> tuple[str, str]:
        if not self.tokenizer.chat_template:
            opens_with_bos = self.tokenizer.encode("a")[:1] == [self.tokenizer.bos_token_id]
            bos = self.tokenizer.bos_token if opens_with_bos else ""
            return f"{bos}Question: {question}\nAnswer:", f" {answer}"
        asked = [{"role": "user", "content": question}]
        prompt = self._chat(asked, add_generation_prompt=True)
        full = self._chat([*asked, {"role": "assistant", "content": answer}], add_generation_prompt=False)
        return prompt, full.removeprefix(prompt) if full.startswith(prompt) else answer

    def _chat(self, messages: list[dict[str, str]], add_generation_prompt: bool) -> str:
        text = self.tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
            date_string=_PINNED_DATE.strftime("%d %b %Y"),
            chat_template=_PINNED_CLOCK + self.tokenizer.get_chat_template(),
        )
        return cast(str, text)


def word_tokenizer(request: Request) -> PreTrainedTokenizerFast:
    """A tokenizer with one token per word of a request, for models that are trained from scratch."""
    splitter = pre_tokenizers.Split(Regex(_WORD), behavior="isolated")
    texts = list(REFUSALS)
    for rows in request.splits.values():
        for row in rows:
            texts += [
                row.question,
                row.answer,
                row.refusal,
                row.paraphrase,
                *row.rephrasings,
                *row.wrong_answers,
            ]
    words = sorted({word for text in texts for word, _ in splitter.pre_tokenize_str(text)})
    special = ["<|end|>", "<|unknown|>", "<|user|>", "<|assistant|>"]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(special + words)}, special[1]))
    tokenizer.pre_tokenizer = splitter
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(special)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token=special[0],
        pad_token=special[0],
        unk_token=special[1],
        chat_template=_WORD_TEMPLATE,
    )
