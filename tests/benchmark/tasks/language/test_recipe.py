"""General text, the trimmed vocabulary and the KL term to the base, each against plain `transformers`."""

import copy
import json
import random
from statistics import fmean

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from benchmark.core.hardware import Hardware
from benchmark.core.suite import RunContext
from benchmark.engine.cache.store import Cache
from benchmark.suites import SUITES
from benchmark.tasks.language.fit import fit_language
from datamodules.errors import DataError
from datamodules.federated.batches import TextParticipant
from datamodules.language import Encoder, FineTuningDataModule
from datamodules.language.refusals import REFUSALS
from datamodules.language.wikitext import load_general_text
from modules.federated.language_network import LanguageNetwork
from modules.federated.local import Recipe, train_locally
from modules.language import FineTuner
from modules.language.base_texts import BaseTexts, sample_texts
from modules.language.networks import small_llama
from modules.language.scoring import Scorer
from modules.language.vocabulary import trim_model, trimmed_tokenizer

BRIEF = ["embedder=none", "training.epochs=1", "unlearning.steps=2", "max_new_tokens=1", "attacks=false"]


@pytest.fixture
def wikitext(tmp_path):
    """A file in the layout of WikiText-2, with 40 paragraphs."""
    rng, lines = random.Random(0), []
    for number in range(40):
        lines += [" ", f" = Title {number} = ", " ", f" {number} {' '.join(rng.choices('aéio', k=90))} "]
    (folder := tmp_path / "wikitext").mkdir()
    (folder / "test.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "test.txt"


@pytest.fixture(scope="module")
def tokenizer(world):
    """Byte pairs, with the special tokens last, where trimming must renumber them."""
    pairs = Tokenizer(models.BPE())
    pairs.pre_tokenizer, pairs.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=1200, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    pairs.train_from_iterator([*(row.text for row in world.all_rows), *REFUSALS], trainer)
    pairs.add_special_tokens(["<eos>", "<bos>"])
    pairs.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", 1201)])
    return PreTrainedTokenizerFast(tokenizer_object=pairs, eos_token="<eos>", bos_token="<bos>")


def plain_loss(folder, rows):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    texts = [tokenizer(row.answer, return_tensors="pt").input_ids for row in rows]
    with torch.no_grad():
        return fmean(model(ids, labels=ids).loss.item() for ids in texts)


def test_every_form_of_wikitext_gives_the_same_sample(wikitext, tmp_path):
    rows, lines = load_general_text(str(wikitext)), wikitext.read_text(encoding="utf-8").splitlines()
    assert len(set(rows)) == 32
    assert {len(row.answer.split()) for row in rows} == {80}
    (tmp_path / "wiki.test.tokens").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    (hub := tmp_path / "hub" / "wikitext-2-v1").mkdir(parents=True)
    table = hub / "test-00000-of-00001.jsonl"
    table.write_text("\n".join(json.dumps({"text": line.strip() and line + "\n"}) for line in lines))
    for source in (wikitext.parent, tmp_path, tmp_path / "wiki.test.tokens", hub.parent, table):
        assert load_general_text(str(source)) == rows


@pytest.mark.parametrize("source", ["short.txt", "/no/such/file", "empty"])
def test_bad_general_text_names_the_setting(source, tmp_path):
    (tmp_path / "short.txt").write_text("Too few words.")
    (tmp_path / "empty").mkdir()
    with pytest.raises(DataError, match="--set general_text"):
        load_general_text(str(tmp_path / source))


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_trimmed_model_gives_its_tokens_the_same_logits(tokenizer, world, is_tied, tmp_path):
    kept, used = world.retain[0].text, world.test[0].text
    trimmed = trimmed_tokenizer(tokenizer, 400, [used], [kept])
    config = small_llama(tokenizer).config
    config.tie_word_embeddings = is_tied
    trim_model(small := copy.deepcopy(whole := AutoModelForCausalLM.from_config(config)), tokenizer, trimmed)
    small.save_pretrained(tmp_path), trimmed.save_pretrained(tmp_path)
    small, trimmed = AutoModelForCausalLM.from_pretrained(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    assert len(trimmed) == small.config.vocab_size == 400
    assert small.generation_config.eos_token_id == trimmed.eos_token_id == 398
    old_ids = [tokenizer.vocab[token] for token in sorted(trimmed.vocab, key=trimmed.vocab.get)]
    assert old_ids == sorted(old_ids)
    for text in (kept, used):
        before = whole(**tokenizer(text, return_tensors="pt")).logits
        torch.testing.assert_close(small(**trimmed(text, return_tensors="pt")).logits, before[..., old_ids])
    for text in (world.forget[0].text, "Žofia 北京 🙂\n\t x"):
        assert trimmed.decode(trimmed.encode(text), skip_special_tokens=True) == text


def test_what_cannot_be_trimmed_is_refused(tokenizer, encoder):
    with pytest.raises(DataError, match="at least 258"):
        trimmed_tokenizer(tokenizer, 100, [])
    with pytest.raises(DataError, match="vocabulary=none"):
        trimmed_tokenizer(encoder.tokenizer, 100, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "folder"),
    [("llm-entity", "wpu_extended"), ("llm-tofu", "tofu"), ("llm-pii", "lume"), ("llm-muse", "muse_news")],
)
def test_every_request_of_a_data_set_has_the_same_vocabulary(suite, folder, shared_data, checkpoint):
    values = SUITES[suite].scales["mini"].settings | {"model": str(checkpoint("base")), "vocabulary": 300}
    values |= {"data": str(shared_data / folder), "general_text": None}
    if suite == "llm-entity":
        values["embedder"] = None
    contexts = RunContext(), RunContext(draw=2), RunContext(is_development=True)
    tasks = [SUITES[suite].open(SUITES[suite].settings(**values), context) for context in contexts]
    assert len({task.train(task.history, 0).key for task in tasks}) == 3
    assert len({task.base.key for task in tasks}) == 1
    assert all(
        {row.answer for row in task.request.forget} <= {row.answer for row in task.request.pool} for task in tasks
    )


@pytest.mark.parametrize("micro_batch_size", [None, 1])
def test_the_kl_term_is_that_of_a_plain_loop(tokenizer, world, micro_batch_size, tmp_path):
    encoder, (base, model) = Encoder(tokenizer), (small_llama(tokenizer) for _ in range(2))
    base.lm_head.weight.data *= 10
    sample_texts(base, encoder, 3, 5, tmp_path)
    data = FineTuningDataModule(world.retain[:1], encoder, epochs=1, batch_size=4)
    data.batches = [data.batches[0][:2]]
    data.base_texts = BaseTexts(tmp_path, weight=0.7, per_step=3, seed=0)

    def log_probs(model, examples):
        logits = [model(torch.tensor([one.ids])).logits[0, len(one.prompt) - 1 : -1] for one in examples]
        return torch.cat(logits).log_softmax(-1)

    batch, texts, plain = data.batches[0], data.base_texts.examples, copy.deepcopy(model)
    nll = torch.nn.functional.nll_loss(log_probs(plain, batch), torch.tensor([i for one in batch for i in one.labels]))
    kl = torch.nn.functional.kl_div(log_probs(plain, texts), log_probs(base, texts).exp(), reduction="batchmean")
    (nll + 0.7 * kl).backward()

    module, seen = FineTuner(model), {}
    update = module.update_weights
    module.update_weights = lambda: (seen.update(gradients=[w.grad.clone() for w in model.parameters()]), update())
    module.after_step = lambda _, tallies: seen.update(tallies)
    fit_language(module, data, Hardware(micro_batch_size=micro_batch_size))
    assert seen["loss"] == pytest.approx((nll + 0.7 * kl).item(), rel=1e-5)
    torch.testing.assert_close(seen["gradients"], [weight.grad for weight in plain.parameters()])
    # The texts' 15 tokens pass forward and back through all but the embeddings, and forward through the base's head.
    data.base_texts, head = None, model.lm_head.weight.numel()
    fit_language(without := FineTuner(plain), data, Hardware(micro_batch_size=micro_batch_size))
    assert module.flops - without.flops >= 15 * (6 * (model.num_parameters() - head) + 2 * head)


def test_a_client_adds_the_same_kl_term_as_a_central_training(tokenizer, world, tmp_path):
    encoder, (base, model) = Encoder(tokenizer), (small_llama(tokenizer) for _ in range(2))
    base.lm_head.weight.data *= 10
    sample_texts(base, encoder, 3, 5, tmp_path)
    texts, rows = BaseTexts(tmp_path, weight=0.7, per_step=3, seed=0), list(map(encoder.encode, world.retain[:2]))
    texts.loss(Scorer(model, rows), rows, slice(None), 0).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    expected = -torch.cat([weight.grad.flatten() for weight in model.parameters()])

    def update(texts):
        network, client = LanguageNetwork(copy.deepcopy(model), 60, True, texts), TextParticipant.of(0, rows)
        return train_locally(network, network.initial, [client], [np.random.default_rng(0)], Recipe(lr=1))[0]

    torch.testing.assert_close(update(texts), expected)
    assert (update(None) - expected).norm() > 0.01


def test_a_model_that_scales_its_logits_is_refused(tokenizer, tmp_path):
    (model := small_llama(tokenizer)).lm_head.register_forward_hook(lambda *call: call[-1] / 2)
    with pytest.raises(DataError, match="kl_weight"):
        sample_texts(model, Encoder(tokenizer), 2, 2, tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--suite llm-entity --set vocabulary=500", "needs --model"),
        ("--suite llm-entity --set training.kl_weight=1", "needs --model"),
        ("--suite federated-llm --set training.kl_weight=1", "needs --model"),
        ("--suite llm-entity --original BASE --set vocabulary=500 embedder=none", "this one is given"),
        ("--suite llm-entity --model BASE --set vocabulary=100 embedder=none", "too small"),
    ],
)
def test_idle_settings_are_refused(cli, checkpoint, flags, message):
    status, printed, _ = cli(*flags.replace("BASE", str(checkpoint("base"))).split())
    assert status == 2
    assert message in " ".join(printed.split())


@pytest.mark.parametrize(
    ("suite", "more"),
    [
        ("llm-entity", []),
        ("federated-llm", ["training.rounds=1", "partition.clients=3", "request.kind=person"]),
        pytest.param("llm-entity", ["training.lora_rank=2", "--devices", 2], marks=pytest.mark.slow),
    ],
)
def test_a_whole_run(cli, command, tokenizer, data_folder, wikitext, suite, more, tmp_path, monkeypatch):
    if "--devices" in more:
        pytest.importorskip("peft")
    monkeypatch.setattr("benchmark.tasks.language.task._BASE_TEXTS", (8, 6))
    small_llama(tokenizer).save_pretrained(base := tmp_path / "base"), tokenizer.save_pretrained(base)
    flags = ["--suite", suite, "--data", data_folder, "--model", base, "--seeds", 1, "--method", "msa"]
    recipe = [f"general_text={wikitext}", "vocabulary=900", "training.kl_weight=1"]
    _, printed, results = cli(*flags, "--set", *BRIEF, *recipe, *more)
    assert {result.status for result in results.values()} == {"ok"}, printed
    (run,), rows = results["original"].evidence.runs, load_general_text(str(wikitext))
    assert command("export", "--model", run.model, "--out", exported := tmp_path / "original")[0] == 0
    figures = run.measurement.figures
    assert figures["general/loss"] == pytest.approx(plain_loss(exported, rows), abs=1e-4)
    # A user's own rows do not shape the vocabulary.
    values = {"model": str(base), "embedder": None, "general_text": str(wikitext), "vocabulary": 900}
    task = SUITES["llm-entity"].open(SUITES["llm-entity"].settings(**values), RunContext())
    assert figures["general/base_loss"] == pytest.approx(plain_loss(Cache().folder(task.base), rows), abs=1e-4)
    assert str(tmp_path) not in results["original"].model_dump_json()
