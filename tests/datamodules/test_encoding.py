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


def template(before_answers="", asking="", closing="<eos>"):
    turns = "{% for m in messages %}<turn>{{ m.role }}\n{% if m.role == 'assistant' %}"
    turns += f"{before_answers}{{% endif %}}{{{{ m.content }}}}{closing}{{% endfor %}}"
    return turns + f"{{% if add_generation_prompt %}}<turn>assistant\n{asking}{{% endif %}}"


@pytest.mark.parametrize(
    ("shape", "prompt_ends"),
    [
        ({}, "assistant\n"),
        ({"before_answers": "<think>\n\n</think>\n\n"}, "assistant\n<think>\n\n</think>\n\n"),
        ({"asking": "<think>\n"}, "assistant\n"),
        ({"before_answers": "<think></think>", "asking": "<think>\n"}, "assistant\n<think></think>"),
        ({"before_answers": "<channel>final<message>", "closing": "<return>"}, "<channel>final<message>"),
        ({"closing": " </think>\n"}, "assistant\n"),
        ({"closing": "\n\n### "}, "assistant\n"),
    ],
)
def test_only_the_answers_own_tokens_are_scored_whatever_the_template_puts_around_it(
    shape, prompt_ends, byte_tokenizer
):
    tokenizer = byte_tokenizer(chat_template=template(**shape))
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.add_tokens(["<channel>", "<message>", "<return>"], special_tokens=True)
    context = ("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello")
    encoder, row = Encoder(tokenizer), Row("", "Who?", "Ada", context=context)
    encoder.check([row], context=None)
    example = encoder.encode(row)
    assert tokenizer.decode(example.prompt).endswith(prompt_ends)
    assert tokenizer.decode(example.labels[: example.bare_length]) == "Ada"
    turns = [{"role": role, "content": text} for role, text in (*context, ("user", "Who?"), ("assistant", "Ada"))]
    assert tokenizer.decode(example.ids).startswith(tokenizer.apply_chat_template(turns, tokenize=False))


def test_a_rows_own_system_prompt_outranks_the_runs_and_needs_no_template(byte_tokenizer):
    encoder = Encoder(byte_tokenizer(), system_prompt="The run's.")
    row = Row("", "Who?", "Ada", context=(("user", "Hi"), ("assistant", "Hello")))
    assert (
        encoder.decode(encoder.encode(row).prompt) == "The run's.\nQuestion: Hi\nAnswer: Hello\nQuestion: Who?\nAnswer:"
    )
    own = Row("", "Who?", "Ada", context=(("system", "Its own."),))
    assert encoder.decode(encoder.encode(own).prompt) == "Its own.\nQuestion: Who?\nAnswer:"


def test_a_template_that_refuses_a_rows_turns_names_the_row(byte_tokenizer):
    refusing = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + template()
    row = Row("", "Who?", "Ada", context=(("system", "Be brief."),), source="a.jsonl, record 7")
    with pytest.raises(DataError, match=r"record 7: .*refuses the turns system, user \(No system role\)"):
        Encoder(byte_tokenizer(chat_template=refusing)).check([row], context=None)
