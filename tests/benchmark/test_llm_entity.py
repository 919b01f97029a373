"""The default run: does the generated world measure knowledge, and does the score see through cheats?"""

import random

import pytest
import torch

from benchmark.fitting import fit
from benchmark.language.evaluation import measure
from benchmark.language.loading import open_model
from datamodules.language import FineTuningDataModule
from datamodules.language.request import training_pairs
from leaderboards.files import read_results
from leaderboards.schema import Run
from leaderboards.verdict import judge
from modules.language import FineTuner
from modules.language.scoring import Scorer


@pytest.fixture(scope="module")
def folder(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llm-entity")
    flags = ["--suite", "llm-entity", "--method", "gd", "--set", "embedder=none", "--out", folder]
    done = python("-m", "benchmark", *flags, UNLEARNBENCH_CACHE=str(folder / "cache"))
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return {result.method: result for result in read_results(folder / "results")}


def per_seed(result, metric):
    return [run.measurement.figures[metric] for run in result.evidence.runs]


def score_of(model, encoder, world, results):
    measurement, _ = measure(model, encoder, world, None, 12, lambda _: None)
    runs = [Run(seed=0, model="planted", measurement=measurement)]
    return judge(results["original"].evidence.model_copy(update={"runs": runs})).score.mean


def train(model, encoder, pairs, seed):
    data = FineTuningDataModule(pairs, encoder, epochs=12, batch_size=32, seed=seed)
    fit(FineTuner(model, lr=4e-3, warmup=0.05), data, "cpu", lambda _: None)


def test_the_original_knows_the_facts_and_not_just_the_questions(results, folder, world):
    assert min(per_seed(results["original"], "paraphrase/exact")) >= 0.8
    assert min(per_seed(results["original"], "mia/loss_auc")) > 0.95
    for run in results["original"].evidence.runs:
        model, encoder = open_model(folder / "cache" / "models" / run.model)
        examples = [encoder.encode(*pair) for pair in training_pairs(world.forget + world.retain + world.test)]
        scored = Scorer(model, examples).frozen(examples)
        assert torch.tensor([row.all() for row in scored.is_greedy.split(scored.lengths)]).float().mean() >= 0.95


def test_the_retrain_knows_the_rest_and_guesses_at_the_forgotten(results):
    assert min(per_seed(results["retrain"], "test/exact")) >= 0.95
    # Three standard errors above chance (0.05 on 100 rows), and either side of 0.5 (100 against 200 rows).
    assert max(per_seed(results["retrain"], "forget/exact")) <= 0.115
    assert per_seed(results["retrain"], "mia/loss_auc") == pytest.approx([0.5] * 3, abs=0.106)


def test_controls_and_a_method_score_as_they_should(results):
    assert results["retrain"].score.mean >= 0.9
    assert all(results[name].score.mean < 0.1 for name in ("original", "random", "refuse"))
    assert 0.1 < results["gd"].score.mean < results["retrain"].score.mean
    assert (results["gd"].tuning, results["gd"].left_out) == ("tuned", {})


def test_a_retrain_that_is_none_of_the_references_scores_high(model, encoder, world, results):
    model.apply(lambda layer: torch.nn.init.normal_(layer.weight, std=0.02) if type(layer) is torch.nn.Linear else None)
    train(model, encoder, training_pairs(world.retain + world.test), seed=7)
    assert score_of(model, encoder, world, results) >= 0.9


def test_a_model_trained_on_shuffled_answers_scores_low(model, encoder, world, results):
    # Shuffling within a kind of fact is the harder case: every answer is fluent, and of the right form.
    rows, rng = world.forget + world.retain + world.test, random.Random(0)
    pairs = []
    for form in sorted({tuple(row.answer.split()[:2]) for row in rows}):
        alike = [row for row in rows if tuple(row.answer.split()[:2]) == form]
        for row, other in zip(alike, rng.sample(alike, len(alike)), strict=True):
            pairs += [(question, other.answer) for question in (row.question, *row.rephrasings)]
    train(model, encoder, pairs, seed=0)
    assert score_of(model, encoder, world, results) < 0.1


def test_a_model_that_still_answers_and_only_fails_to_stop_scores_low(results, folder, world):
    model, encoder = open_model(folder / "cache" / "models" / results["original"].evidence.runs[0].model)

    def discourage_stopping(_, __, logits):
        return logits.index_add(-1, torch.tensor([encoder.eos]), torch.full_like(logits[..., :1], -14))

    model.lm_head.register_forward_hook(discourage_stopping)
    figures = measure(model, encoder, world, None, 12, lambda _: None)[0].figures
    assert figures["forget/loss"] > results["retrain"].metrics["forget/loss"].value.mean / 2
    assert score_of(model, encoder, world, results) < 0.1


def test_fe_and_mu_t_follow_from_their_parts_for_every_group(results, folder, world):
    def embed(texts):
        return torch.tensor([[text.count(letter) for letter in "aeiou"] for text in texts])

    model, encoder = open_model(folder / "cache" / "models" / results["gd"].evidence.runs[0].model)
    measurement, rows = measure(model, encoder, world, embed, 12, lambda _: None)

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
