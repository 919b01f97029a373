import pytest
from transformers import AutoTokenizer

from datamodules.errors import DataError
from datamodules.language import Encoder, Request, Row
from datamodules.language.encoding import word_tokenizer


def test_smollm2_labels_are_the_known_ones(hub_model):
    encoder = Encoder(AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")))
    example = encoder.encode("Who?", "Italian")
    assert (len(example.prompt), example.labels, example.bare_length) == (32, (39455, 2, 198, 2), 1)
    assert encoder.stop_ids == [2]


def test_without_a_chat_template_rows_are_plain_text(hub_model):
    tokenizer = AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    tokenizer.chat_template = None
    example = Encoder(tokenizer).encode("Who?", "Italian")
    assert tokenizer.decode(list(example.prompt)) == "Question: Who?\nAnswer:"
    assert tokenizer.decode(list(example.labels)) == " Italian<|im_end|>"


def test_a_token_across_the_join_does_not_swallow_the_answer(hub_model):
    tokenizer = AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    tokenizer.chat_template = "{{ messages[0].content }} A: {{ messages[1].content if messages[1] }}"
    example = Encoder(tokenizer).encode("Who?", "Italian")
    assert tokenizer.decode(list(example.prompt)) == "Who? A: "
    assert tokenizer.decode(list(example.labels[: example.bare_length])) == "Italian"


def test_a_date_in_the_template_is_pinned(hub_model):
    tokenizer = AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    tokenizer.chat_template = "{{ strftime_now('%Y-%m-%d') }}" + tokenizer.chat_template
    assert tokenizer.decode(list(Encoder(tokenizer).encode("Who?", "Me").prompt)).startswith("2025-01-01")


@pytest.mark.parametrize("answer", ["Köln, am Rhein.", "他出生在北京", "वह दिल्ली में", "a\nb  c", "007"])
def test_the_word_tokenizer_loses_nothing(answer):
    encoder = Encoder(word_tokenizer(Request(*((Row("A", question, answer),) for question in "abc"))))
    example = encoder.encode("a", answer)
    assert encoder.decode(example.labels) == answer
    assert example.labels[example.bare_length :] == (encoder.eos,)


def test_rows_that_the_model_would_misread_are_refused(encoder):
    with pytest.raises(DataError, match=r"f.csv, line 2 is \d+ tokens long, and the model reads at most 8"):
        encoder.check([Row("A", "Where " * 9, "They", source="f.csv, line 2")], context=8)
    with pytest.raises(DataError, match="control token"):
        encoder.check([Row("A", "Where", "They<|end|>")], context=None)
