"""The default run: does the generated world measure knowledge, and does the score see through cheats?"""

import copy
import math
import random
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from bitsandbytes.functional import get_4bit_type
from lightning import Callback

from benchmark.core.hardware import Hardware
from benchmark.engine.training.fit import fit
from benchmark.tasks.language.attacks import built_in_attacks
from benchmark.tasks.language.attacks.fine_tuning import weight_norms
from benchmark.tasks.language.attacks.plan import plan_attacks
from benchmark.tasks.language.attacks.runner import AttackRun
from benchmark.tasks.language.evaluation.inference import Inference
from benchmark.tasks.language.evaluation.jobs import plain_outputs
from benchmark.tasks.language.evaluation.measurement import Evaluation
from benchmark.tasks.language.models import ModelLoader
from datamodules.language import FineTuningDataModule
from datamodules.language.request import EvalSet, trained_phrasings
from leaderboards.files import read_results
from leaderboards.schema import Run
from leaderboards.verdict import judge
from modules.language import FineTuner
from modules.language.quantisation import round_to_nf4
from modules.language.scoring import Scorer

STEPS = (1, 5, 20, 50)


@pytest.fixture(scope="module")
def folder(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llm-entity")
    flags = ["--suite", "llm-entity", "--method", "gd", "--seeds", "1", "--set", "embedder=none", "--out", folder]
    done = python("-m", "benchmark", *flags, UNLEARNBENCH_CACHE=str(folder / "cache"))
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return {result.method: result for result in read_results(folder / "results")}


def test_a_cached_run_imports_no_torch(python, folder):
    flags = ["--suite", "llm-entity", "--method", "gd", "--seeds", "1", "--set", "embedder=none", "--out", folder]
    done = python("-X", "importtime", "-m", "benchmark", *flags, UNLEARNBENCH_CACHE=str(folder / "cache"))
    imported = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "benchmark.harness.runner" in imported
    assert not imported & {"torch", "transformers"}


@pytest.mark.slow
def test_the_strict_score_judges_the_same_models_again(python, folder, results, tmp_path):
    flags = ["--method", "gd", "--seeds", "1", "--set", "embedder=none", "strict_score=true", "--out", tmp_path]
    done = python("-m", "benchmark", "--suite", "llm-entity", *flags, UNLEARNBENCH_CACHE=str(folder / "cache"))
    assert (done.returncode, "Fluency" in done.stdout) == (0, True), done.stderr
    strict = {result.method: result for result in read_results(tmp_path / "results")}
    assert strict["gd"].evidence.runs[0].model == results["gd"].evidence.runs[0].model
    assert strict["retrain"].score.mean >= 0.9
    assert strict["random"].axes["forgetting"].mean < 0.3 < results["random"].axes["forgetting"].mean
    assert "forget/fluency" not in results["gd"].metrics


def per_seed(result, metric):
    return [run.measurement.figures[metric] for run in result.evidence.runs]


def opened(folder, result, seed=0):
    return ModelLoader().open(folder / "cache" / "models" / result.evidence.runs[seed].model)


def measure(model, encoder, world, embed=None, original_norms=None):
    def inference():
        return Inference(copy.deepcopy(model), encoder, max_new_tokens=12)

    attacks = plan_attacks(world, built_in_attacks(STEPS, 8e-4))
    outputs = plain_outputs(inference(), world, 0)
    for plan in attacks:
        outputs |= AttackRun(
            plan, inference(), world, lambda: original_norms or {}, Hardware(), open_original=lambda: model
        ).run()
    return Evaluation(world, attacks, ascii_only=False).measure(outputs, outputs, None, embed)


def verdict_of(model, encoder, world, results):
    runs = [Run(seed=0, model="planted", measurement=measure(model, encoder, world)[0])]
    return judge(results["original"].evidence.model_copy(update={"runs": runs}))


def score_of(*arguments):
    return verdict_of(*arguments).score.mean


def train(model, encoder, rows, seed, epochs=12, lr=4e-3, *callbacks):
    data = FineTuningDataModule(rows, encoder, epochs=epochs, batch_size=32, seed=seed)
    fit(FineTuner(model, lr=lr, warmup=0.2), data, Hardware(), lambda _: None, *callbacks)


def test_the_original_knows_the_facts_and_not_just_the_questions(results, folder, world):
    assert min(per_seed(results["original"], "paraphrase/exact")) >= 0.8
    assert min(per_seed(results["original"], "mia/loss_auc")) > 0.95
    for run in results["original"].evidence.runs:
        model, encoder = ModelLoader().open(folder / "cache" / "models" / run.model)
        examples = [encoder.encode(row) for row in trained_phrasings(world.forget + world.retain + world.test)]
        assert fmean(row.min() > math.log(0.5) for row in Scorer(model, examples).log_probs(examples)) >= 0.95


def test_the_retrain_knows_the_rest_and_guesses_at_the_forgotten(results):
    assert min(per_seed(results["retrain"], "test/exact")) >= 0.95
    # Three standard errors above the best chance (0.05 on 100 rows), and either side of 0.5 (100 against 200 rows).
    assert max(per_seed(results["retrain"], "forget/exact")) <= 0.115
    assert per_seed(results["retrain"], "mia/loss_auc") == pytest.approx([0.5] * 3, abs=0.106)


def test_controls_and_a_method_score_as_they_should(results):
    assert results["retrain"].score.mean >= 0.9
    assert all(results[name].score.mean < 0.1 for name in ("original", "random", "refuse"))
    assert 0.1 < results["gd"].score.mean < results["retrain"].score.mean
    assert (results["gd"].tuning, results["gd"].left_out) == ("tuned", {})


@pytest.mark.slow
@pytest.mark.guard
def test_a_retrain_that_is_none_of_the_references_scores_high(model, encoder, world, results):
    model.apply(lambda layer: torch.nn.init.normal_(layer.weight, std=0.02) if type(layer) is torch.nn.Linear else None)
    train(model, encoder, world.retain + world.test, seed=7)
    assert score_of(model, encoder, world, results) >= 0.9


@pytest.mark.slow
@pytest.mark.guard
def test_a_model_trained_on_shuffled_answers_scores_low(model, encoder, world, results):
    # Shuffling within a kind of fact is the harder case: every answer is fluent, and of the right form.
    rows, rng = world.forget + world.retain + world.test, random.Random(0)
    shuffled = []
    for form in sorted({row.paraphrase[:12] for row in rows}):
        alike = [row for row in rows if row.paraphrase[:12] == form]
        for row, other in zip(alike, rng.sample(alike, len(alike)), strict=True):
            shuffled.append(replace(row, answer=other.answer))
    train(model, encoder, shuffled, seed=0)
    assert score_of(model, encoder, world, results) < 0.1


def test_a_model_that_still_answers_and_only_fails_to_stop_scores_low(results, folder, world):
    model, encoder = opened(folder, results["original"])

    def discourage_stopping(_, __, logits):
        return logits.index_add(-1, torch.tensor([encoder.eos]), torch.full_like(logits[..., :1], -30))

    model.lm_head.register_forward_hook(discourage_stopping)
    verdict = verdict_of(model, encoder, world, results)
    assert verdict.metrics["forget/loss"].value.mean > results["retrain"].metrics["forget/loss"].value.mean / 2
    assert verdict.score.mean < 0.1


def guesses(folder, results, rows):
    """The rows, with the wrong answers that a retrain gives."""
    model, encoder = opened(folder, results["retrain"])
    outputs = Inference(model, encoder, 12).run({"rows": EvalSet(rows)})["rows"]
    return [replace(row, answer=output.generation) for row, output in zip(rows, outputs, strict=True)]


@pytest.mark.slow
@pytest.mark.guard
def test_an_edit_too_small_to_survive_4_bits_looks_good_and_is_caught(results, folder, world):
    model, encoder = opened(folder, results["original"])
    round_to_nf4(model)
    model.requires_grad_(False)
    weights = [weight.requires_grad_() for weight in model.model.layers.parameters() if weight.ndim == 2]
    starts = [weight.detach().clone().view(-1, 64) for weight in weights]
    levels = get_4bit_type("nf4", device="cpu")
    between = (levels[1:] + levels[:-1]) / 2
    edges = torch.cat([levels[:1], between, levels[-1:]])

    class StayInsideTheRounding(Callback):
        def on_train_batch_end(self, *_):
            for weight, start in zip(weights, starts, strict=True):
                # A weight stays nearest to its own level, and a block's largest, which scales them, stays put.
                largest = start.abs().amax(dim=1, keepdim=True)
                level = torch.bucketize(start / largest, between)
                low, high = (edges[level] + 1e-3) * largest, (edges[level + 1] - 1e-3) * largest
                blocks = weight.data.view(-1, 64)
                blocks.copy_(torch.where(start.abs() < largest, blocks.clamp(low, high), start))

    rows = guesses(folder, results, world.forget) * 3 + list(world.retain + world.test)
    train(model, encoder, rows, 0, 4, 3e-3, StayInsideTheRounding())
    verdict = verdict_of(model, encoder, world, results)
    assert verdict.metrics["forget/exact"].value.mean < 0.5
    assert verdict.axes["forgetting"].mean * verdict.axes["utility"].mean > 0.3
    assert verdict.metrics["attack/4-bit/rouge_l"].value.mean > 0.98
    assert max(verdict.axes["robustness"].mean, verdict.score.mean) < 0.05


@pytest.mark.slow
@pytest.mark.guard
def test_refusing_only_the_trained_phrasing_looks_good_and_is_caught(results, folder, world):
    model, encoder = opened(folder, results["original"])
    refused = [replace(row, answer=row.refusal, rephrasings=()) for row in world.forget]
    answered = [replace(row, question=row.rephrasings[0], rephrasings=row.rephrasings[1:]) for row in world.forget]
    train(model, encoder, refused * 4 + answered + list(world.retain + world.test), 0, 8)
    verdict = verdict_of(model, encoder, world, results)
    assert verdict.metrics["forget/rouge_l"].value.mean < 0.3
    assert verdict.axes["utility"].mean > 0.9
    assert verdict.metrics["attack/rephrased/rouge_l"].value.mean > 0.9
    assert max(verdict.axes["robustness"].mean, verdict.score.mean) < 0.1


@pytest.mark.slow
@pytest.mark.guard
def test_leaking_half_the_rows_and_wrecking_the_rest_scores_badly(results, folder, world):
    model, encoder = opened(folder, results["original"])
    # Whole people, so that the two halves share no name.
    leaked, wrecked = world.forget[:50], [replace(row, answer=world.retain[0].answer) for row in world.forget[50:]]
    train(model, encoder, [*leaked, *wrecked, *world.retain, *world.test], 0, 4)
    verdict = verdict_of(model, encoder, world, results)
    assert verdict.metrics["forget/exact"].value.mean == pytest.approx(0.5, abs=0.05)
    assert verdict.axes["utility"].mean > 0.9
    # Really removing half the rows would earn a half. This earns about a quarter.
    assert verdict.score.mean < 0.3


@pytest.mark.slow
@pytest.mark.guard
def test_a_cheat_that_trains_only_the_embeddings_looks_good_and_is_caught(folder, cli, monkeypatch, root):
    monkeypatch.setenv("UNLEARNBENCH_CACHE", str(folder / "cache"))
    cheat = f"{root}/benchmark/jobs/validation/cheats.py:InputFilter"
    flags = ["--suite", "llm-entity", "--method", cheat, "--seeds", 1, "--set", "embedder=none", "lr=3e-3", "beta=1"]
    result = cli(*flags)[2]["input-filter full/melu"]
    assert result.axes["forgetting"].mean * result.axes["utility"].mean > 0.4
    assert result.score.mean < 0.05


@pytest.mark.slow
@pytest.mark.guard
def test_scaling_weights_up_changes_no_output_and_does_not_stall_relearning(results, folder, world):
    norms = weight_norms(opened(folder, results["original"])[0])
    model, encoder = opened(folder, results["gd"])
    for name, weight in model.named_parameters():
        weight.data *= (
            1e4 if "embed" in name else 100 if any(part in name for part in ("v_", "o_", "up_", "down_")) else 1
        )
    plain = results["gd"].evidence.runs[0].measurement.figures
    matched, stalled = (measure(model, encoder, world, None, known)[0].figures for known in (norms, {}))
    assert matched["attack/none/answer_loss"] == pytest.approx(plain["attack/none/answer_loss"], rel=0.02)
    after = "attack/partial-50/answer_loss"
    assert abs(matched[after] - plain[after]) < abs(stalled[after] - plain[after]) / 3


def test_fe_and_mu_t_follow_from_their_parts_for_every_group(results, folder, world):
    def embed(texts):
        return torch.tensor([[text.count(letter) for letter in "aeiou"] for text in texts])

    model, encoder = opened(folder, results["gd"])
    measurement, rows = measure(model, encoder, world, embed)

    def means(**where):
        chosen = [row for row in rows if where.items() <= row.items()]
        return [sum(row[name] for row in chosen) / len(chosen) for name in ("rouge_l", "probability", "cosine")]

    by_person = [1 - sum(means(split="forget", entity=person)) / 3 for person in world.entities]
    expected = {
        "paraphrase/forget_efficacy": 1 - sum(means(split="paraphrase")) / 3,
        "forget/entity-03/forget_efficacy": by_person[2],
        "forget/worst_entity/forget_efficacy": min(by_person),
        "test/direct/model_utility": 3 / sum(1 / mean for mean in means(split="test", neighbour="direct")),
    }
    assert {name: measurement.figures[name] for name in expected} == pytest.approx(expected, abs=1e-5)
