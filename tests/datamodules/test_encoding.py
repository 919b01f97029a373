from datetime import date

import pytest
from transformers import AutoTokenizer

from datamodules.errors import DataError
from datamodules.language import Encoder, Request, Row, word_tokenizer


def test_smollm2_labels_are_the_known_ones(hub_model):
    encoder = Encoder(AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")))
    example = encoder.encode(Row("", "Who?", "Italian"))
    assert (len(example.prompt), example.labels, example.bare_length) == (32, (39455, 2, 198, 2), 1)
    assert encoder.stop_ids == [2]


def test_without_a_chat_template_rows_are_plain_text(hub_model):
    tokenizer = AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    tokenizer.chat_template = None
    example = Encoder(tokenizer).encode(Row("", "Who?", "Italian"))
    assert tokenizer.decode(list(example.prompt)) == "Question: Who?\nAnswer:"
    assert tokenizer.decode(list(example.labels)) == " Italian<|im_end|>"


def test_a_token_across_the_join_does_not_swallow_the_answer(hub_model):
    tokenizer = AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    tokenizer.chat_template = "{{ messages[0].content }} A: {{ messages[1].content if messages[1] }}"
    example = Encoder(tokenizer).encode(Row("", "Who?", "Italian"))
    assert tokenizer.decode(list(example.prompt)) == "Who? A: "
    assert tokenizer.decode(list(example.labels[: example.bare_length])) == "Italian"


def test_a_date_in_the_template_is_pinned(hub_model):
    tokenizer = AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    tokenizer.chat_template = "{{ strftime_now('%Y-%m-%d') }}" + tokenizer.chat_template
    assert tokenizer.decode(list(Encoder(tokenizer).encode(Row("", "Who?", "Me")).prompt)).startswith("2025-01-01")


@pytest.mark.parametrize("answer", ["Köln, am Rhein.", "他出生在北京", "वह दिल्ली में", "a\nb  c", "007"])
def test_the_word_tokenizer_loses_nothing(answer):
    encoder = Encoder(word_tokenizer(Request(*((Row("A", question, answer),) for question in "abc"))))
    example = encoder.encode(Row("", "a", answer))
    assert encoder.decode(example.labels) == answer
    assert example.labels[example.bare_length :] == (encoder.eos,)


def test_rows_that_the_model_would_misread_are_refused(encoder):
    with pytest.raises(DataError, match=r"f.csv, line 2 is \d+ tokens long, and the model reads at most 8"):
        encoder.check([Row("A", "Where " * 9, "They", source="f.csv, line 2")], context=8)
    with pytest.raises(DataError, match="control token"):
        encoder.check([Row("A", "Where", "They<|end|>")], context=None)


def test_a_system_prompt_and_a_date_reach_the_template(hub_model):
    tokenizer = AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    tokenizer.chat_template = "{{ date_string }}" + tokenizer.chat_template
    example = Encoder(tokenizer, "Be brief.", date(2025, 4, 10)).encode(Row("", "Who?", "Me"))
    assert tokenizer.decode(list(example.prompt)).startswith("10 Apr 2025<|im_start|>system\nBe brief.<|im_end|>")


def test_running_text_labels_every_token_but_the_first_and_adds_no_end(hub_model):
    tokenizer = AutoTokenizer.from_pretrained(hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    encoder, ids = Encoder(tokenizer), tuple(tokenizer.encode("One two three four"))
    for prefix, rest, start in [("", "One two three four", 1), ("One two", " three four", 2)]:
        example = encoder.encode(Row("", prefix, rest, is_plain=True))
        assert (example.prompt, example.labels, example.trimmed_length) == (ids[:start], ids[start:], 4 - start)


@pytest.mark.parametrize("part", ["wrong_answers", "rephrasings"])
def test_every_text_of_a_row_must_fit_the_context(encoder, part):
    with pytest.raises(DataError, match="tokens long"):
        encoder.check([Row("A", "Where", "They", **{part: ("Where " * 9,)})], context=8)


def test_a_control_tokens_name_in_running_text_is_only_text(byte_tokenizer):
    encoder, row = Encoder(byte_tokenizer()), Row("", "", "run <eos> now", is_plain=True)
    encoder.check([row], context=None)
    example = encoder.encode(row)
    assert (example.prompt, encoder.decode(example.labels)) == ((1,), row.answer)
    assert encoder.encode(Row("", "Who?", "Me")).prompt[:2] != (1, 1)
    assert encoder.encode(Row("", "Who?", "Me")).prompt[0] == 1
