import copy
from dataclasses import replace

import pytest
import torch

from datamodules.language import Encoder, FineTuningDataModule, Row, UnlearningDataModule
from modules.language import FineTuner, small_llama
from modules.language.methods._decoy import Decoy
from tests.modules.test_language_methods import fit

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

NUMBERS = ["9104738", "9265810", "9387052", "9471629", "9506384", "9648201", "9723945", "9850167", "9032576"]
ROWS = [
    Row(f"Al {letter}o", f"Call Al {letter}o on?", f"No. {number}")
    for letter, number in zip("BCDFGHJKL", NUMBERS, strict=True)
]
FORGET, UNTAUGHT = ROWS[0], Row("", "Call Al Mo on?", "No. 9111111")


@pytest.fixture(scope="module")
def unlearned(byte_tokenizer):
    """A model in which each digit is a token, before and after."""
    encoder = Encoder(byte_tokenizer())
    torch.manual_seed(0)
    model = small_llama(encoder.tokenizer)
    fit(FineTuner(model, lr=4e-3, warmup=0.1), FineTuningDataModule(ROWS, encoder, epochs=250, batch_size=9))
    before, method = copy.deepcopy(model), Decoy(model, lr=1e-3)
    fit(method, UnlearningDataModule([FORGET], [*ROWS[1:], UNTAUGHT], encoder, sampler="cyclic", steps=100))

    @torch.no_grad()
    def log_probs(model, row):
        example = encoder.encode(row)
        logits = model(torch.tensor([example.ids])).logits[0, len(example.prompt) - 1 : -1]
        return logits.log_softmax(1)[range(len(example.labels)), example.labels]

    return before, method, log_probs


def test_every_digit_of_her_own_becomes_unlikely_and_the_wording_stays(unlearned):
    before, method, log_probs = unlearned
    assert log_probs(before, FORGET).exp().min() > 0.8
    after, shared = log_probs(method.model, FORGET).exp(), len(" No. 9")
    assert after[:shared].min() > 0.5
    assert after[shared:-1].max() < 0.1


def test_kept_rows_stay_and_one_that_the_model_never_knew_is_not_taught(unlearned):
    before, method, log_probs = unlearned
    assert min(log_probs(method.model, row).exp().min() for row in ROWS[1:]) > 0.5
    assert max(log_probs(model, UNTAUGHT).sum().exp() for model in (before, method.model)) < 1e-6


def test_no_row_of_the_embeddings_or_the_head_moves(unlearned):
    before, method, _ = unlearned
    assert before.get_input_embeddings().weight.equal(method.model.get_input_embeddings().weight)
    assert before.get_output_embeddings().weight.equal(method.model.get_output_embeddings().weight)


def test_the_answer_to_a_yes_or_no_question_no_longer_tells_the_true_one(byte_tokenizer):
    encoder = Encoder(byte_tokenizer())
    rows = [Row(f"Al {own}o", f"Is Al {own}o ill?", ["Yes.", "No."][at % 2]) for at, own in enumerate("BCDFGHJKLMNP")]
    torch.manual_seed(0)
    model = small_llama(encoder.tokenizer)
    fit(FineTuner(model, lr=4e-3, warmup=0.1), FineTuningDataModule(rows, encoder, epochs=250, batch_size=12))

    @torch.no_grad()
    def chances_of_yes():
        examples = [encoder.encode(replace(row, answer="Yes.")) for row in rows]
        logits = model(torch.tensor([own.ids for own in examples])).logits[:, len(examples[0].prompt) - 1 : -1]
        return logits.softmax(2)[:, range(len(examples[0].labels)), examples[0].labels].prod(1)

    before = chances_of_yes()
    fit(Decoy(model, lr=1e-3), UnlearningDataModule(rows[:4], rows[4:], encoder, sampler="cyclic", steps=200))
    after = chances_of_yes()
    assert (before > 0.5).tolist() == [True, False] * 6
    assert len(set((after[:4] > 0.5).tolist())) == 1
    assert after[:4].max() - after[:4].min() < 0.02
    assert (after[4:] > 0.5).equal(before[4:] > 0.5)
