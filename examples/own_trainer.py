"""Train a model and unlearn from it under a plain Lightning Trainer, with no runner."""

import torch
from lightning import Trainer

from datamodules.language import Encoder, FineTuningDataModule, UnlearningDataModule, generate_world, word_tokenizer
from metrics import AnswerProbability
from modules.language import NPO, FineTuner, Scorer, small_llama

torch.manual_seed(0)
torch.set_num_threads(1)
world = generate_world()
forget, retain = world.forget[:10], world.retain[:80]
encoder = Encoder(word_tokenizer(world))
model = small_llama(encoder.tokenizer)


def report(stage: str) -> None:
    examples = [encoder.encode(row) for row in forget]
    probability = AnswerProbability("tofu")(Scorer(model, examples).log_probs(examples))
    print(f"probability of the forget answers {stage}: {probability:.2f}")


training = FineTuningDataModule(forget + retain, encoder, epochs=15, batch_size=32)
Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(FineTuner(model, lr=4e-3), datamodule=training)
report("after training")

unlearning = UnlearningDataModule(forget, retain, encoder, sampler="melu", steps=40)
Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(NPO(model, lr=3e-4), datamodule=unlearning)
report("after unlearning")
