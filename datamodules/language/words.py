"""Models that are trained from scratch use a tokenizer with one token per word."""

import re
from typing import TYPE_CHECKING

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from datamodules.language.refusals import REFUSALS
from datamodules.language.request import Request

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

_WORD = r" ?[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]| ?\w+| ?[^\w\s]|\s"
_FROM_A_SPACE = re.compile(" [^ ]*|[^ ]+")
_SPECIAL = ["<|end|>", "<|unknown|>", "<|user|>", "<|assistant|>"]
_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}"
    "{% if message.role == 'assistant' %}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def vocabulary(request: Request) -> list[str]:
    """Return every word of a request and of the default refusals, sorted. A word keeps the space before it."""
    texts = {f" {refusal}" if request.is_running_text else refusal for refusal in REFUSALS}
    for row in request.all_rows:
        texts.update([row.question, row.paraphrase, *row.rephrasings])
        texts.update([row.answer, row.refusal, row.paraphrased_answer, *row.wrong_answers])
        texts.update(f"<|system|>{text}" if role == "system" else text for role, text in row.context)
    # No token runs on past a space, so each distinct word need be split only once.
    texts = {word for text in texts for word in _FROM_A_SPACE.findall(text)}
    splitter = _splitter()
    return sorted({word for text in texts for word, _ in splitter.pre_tokenize_str(text)})


def word_tokenizer(request: Request) -> "PreTrainedTokenizerFast":
    """Build a tokenizer with one token for each word of a request.

    Args:
        request: The request whose words the tokenizer must know.

    Returns:
        A Hugging Face tokenizer with an end token and a chat template.

    Example:
        >>> from datamodules.language import generate_world
        >>> word_tokenizer(generate_world()).tokenize("The capital is Rome.")
        ['The', ' capital', ' is', ' Rome', '.']
    """
    # Planning a run needs only the vocabulary, and this import takes seconds.
    from transformers import PreTrainedTokenizerFast

    ids = {word: index for index, word in enumerate(_SPECIAL + vocabulary(request))}
    tokenizer = Tokenizer(models.WordLevel(ids, _SPECIAL[1]))
    tokenizer.pre_tokenizer = _splitter()
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(_SPECIAL)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token=_SPECIAL[0],
        pad_token=_SPECIAL[0],
        unk_token=_SPECIAL[1],
        chat_template=_TEMPLATE,
    )


def _splitter() -> pre_tokenizers.PreTokenizer:
    return pre_tokenizers.Split(Regex(_WORD), behavior="isolated")
