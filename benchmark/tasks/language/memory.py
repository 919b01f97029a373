"""Estimate the memory and the disk of each job of a language run, from a model with no weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch

from benchmark.core.errors import UsageError
from benchmark.core.estimate import FLOAT, GIB, Demand, Effort, Estimator, Setting
from benchmark.core.hardware import Hardware
from benchmark.core.job import Job
from benchmark.core.methods import MethodTraits
from benchmark.tasks.language import models
from benchmark.tasks.language.attacks import fine_tuning
from benchmark.tasks.language.attacks.plan import PlannedAttack
from benchmark.tasks.language.evaluation import ability
from benchmark.tasks.language.evaluation.opened import LARGEST_SPARE_COPY
from benchmark.tasks.language.memory_footprint import Footprint, Shape
from benchmark.tasks.language.memory_rows import Lengths
from benchmark.tasks.language.setup import Setup
from benchmark.tasks.pretrained import Pretrained
from datamodules.language.batches import needs_base
from datamodules.language.words import word_tokenizer
from modules.language import small_llama

# MMLU's longest questions have about this many tokens, and lm-eval takes logits at all of them.
_ABILITY_TOKENS = 1024
# MiniLM, the default sentence embedder, is this large.
_EMBEDDER = 0.09 * GIB
# A label's log-probability, its other scores and its text, as JSON.
_STORED_PER_LABEL = 50
_STORED_PER_ROW = 200
# A token's text, in a model's lineage.
_LINEAGE_PER_TOKEN = 5
# A tokenizer takes this much for each entry of its vocabulary, on disk and in memory.
_TOKENIZER_STORED, _TOKENIZER_HELD = 100, 600
# The heap keeps the gaps that freed tensors leave. With SmolLM2, `scripts.speed.memory` shows 0.2 to 0.4 GiB.
_HEAP_GAPS = 0.3 * GIB
# Python takes this long for each block in each step.
_SECONDS_OF_A_BLOCK = 4e-3
_LORA_RANKS = (64, 8)


@dataclass
class LanguageEstimator(Estimator):
    """The sizes of a language run's model and rows. The last five fields are the settings that advice may change."""

    setup: Setup
    methods: Mapping[str, MethodTraits]
    shape: Shape
    file_bytes: float
    """The files of the pretrained model are this large. They are mapped into memory while they are read."""
    rows: Mapping[str, Lengths]
    """These are the `forget`, `retain`, `trained` and `evaluated` rows, and any that are `answered`."""
    new_tokens: int
    is_mixed: bool
    is_quantised: bool
    training_rank: int | None
    unlearning_rank: int | None
    relearning_rank: int | None

    @classmethod
    def of(
        cls, setup: Setup, supplied: Sequence[Pretrained], methods: Mapping[str, MethodTraits]
    ) -> "LanguageEstimator":
        """Read the sizes off the models' configurations. Of several supplied models, the largest stands for all."""
        settings, request = setup.settings, setup.request
        shapes, files, downloads = [], [0], {}
        for model in filter(None, (setup.original or setup.base, *setup.retrains, *supplied)):
            tokenizer, empty = models.inspect(model, setup.base or setup.original)
            shapes.append(Shape.of(empty))
            files.append(shapes[-1].weights * getattr(empty.config.dtype, "itemsize", FLOAT))
            if not (whole := model.parts[0]).is_here:
                downloads[whole.name] = files[-1]
        if not shapes:
            tokenizer = word_tokenizer(request)
            with torch.device("meta"):
                shapes.append(Shape.of(small_llama(tokenizer)))
        shape = max(shapes, key=lambda shape: shape.weights)

        answered = [own for own in request.eval_sets.values() if own.task in ("answer", "continue")]
        parts = {
            "forget": request.forget,
            "retain": request.retain,
            "trained": request.forget + request.retain + request.test,
            "evaluated": [row for own in request.eval_sets.values() for row in own.rows],
            "answered": [row for own in answered for row in own.rows],
        }
        encoder = models.ModelLoader(**setup.loading).encoder(tokenizer)
        rows = {name: Lengths.of(own, encoder) for name, own in parts.items() if own}
        scored = sum(1 + len(row.wrong_answers) for row in parts["evaluated"])
        limit = getattr(settings, "max_new_tokens", 0)
        return cls(
            resident=_TOKENIZER_HELD * shape.vocabulary + min(_HEAP_GAPS, FLOAT * shape.weights / 2),
            downloads=sum(downloads.values()) + (_EMBEDDER if setup.embedder and not setup.embedder.is_here else 0),
            note=_describe(shape, rows["trained"]),
            setup=setup,
            methods=methods,
            shape=shape,
            file_bytes=max(files),
            rows=rows | {"evaluated": replace(rows["evaluated"], count=scored)},
            new_tokens=max((own.max_new_tokens or limit for own in answered), default=0),
            is_mixed=settings.precision != "fp32",
            is_quantised=bool(settings.quantize),
            training_rank=setup.training.lora_rank,
            unlearning_rank=settings.unlearning.lora_rank,
            relearning_rank=settings.relearning.lora_rank,
        )

    @property
    def effort(self) -> Effort:
        """The unit is one row that is trained on."""
        shape, rows = self.shape, self.rows["trained"]
        flops = 6 * (shape.linear * rows.tokens.mean + shape.hidden * shape.vocabulary * rows.labels.mean)
        return Effort(flops, _SECONDS_OF_A_BLOCK * shape.blocks / self.setup.training.batch_size, self.is_mixed)

    def demand(self, job: Job, hardware: Hardware) -> Demand:
        if self.is_quantised and hardware.shards:
            raise UsageError("FSDP cannot split 4-bit weights. Use --strategy ddp with --quantize.")
        settings, hardware = self.setup.settings, hardware if job.is_collective else hardware.alone
        model = Footprint(self.shape, hardware, self.is_mixed, self.is_quantised)
        if job.kind == "evaluations":
            return self._evaluation(job, model)
        model = replace(model, has_dropout=bool(settings.lora_dropout))
        if "method" in job.inputs:
            needs = self.methods[job.inputs["method"]].needs
            parts = [self.rows["forget"]] * (1 + ("REFUSALS" in needs)) + [self.rows["retain"]] * ("RETAIN" in needs)
            frozen = ("ORIGINAL" in needs) + needs_base(needs, self.setup.request.is_running_text)
            return self._fit("Unlearning", model, parts, settings.unlearning.batch_size, self.unlearning_rank, frozen)
        if "training" in job.inputs:
            parts = [self.rows["trained"]]
            return self._fit("Training", model, parts, self.setup.training.batch_size, self.training_rank)
        # The random control is a seed, and a supplied model stays where it is.
        return Demand("Controls and supplied models", stored=self._beside_weights)

    def smaller_settings(self) -> list[list[Setting]]:
        settings = []
        if not self.is_quantised and any(plan.attack.steps for plan in self.setup.attacks):
            settings.append(_smaller_adapters("relearning", self.relearning_rank))
        if not self.is_mixed:
            settings.append([Setting("--precision bf16-mixed", {"is_mixed": True})])
        if not self.file_bytes:
            # A model that is trained from scratch takes no adapter.
            return settings
        settings.append(_smaller_adapters("unlearning", self.unlearning_rank))
        settings.append(_smaller_adapters("training", self.training_rank))
        if not self.is_quantised:
            ranks = {"training_rank": self.training_rank or 64, "unlearning_rank": self.unlearning_rank or 8}
            lacking = ["training.lora_rank=64"] * (not self.training_rank)
            lacking += ["unlearning.lora_rank=8"] * (not self.unlearning_rank)
            flags = " ".join(["--quantize nf4", *(["--set", *lacking] if lacking else [])])
            settings.append([Setting(flags, ranks | {"is_quantised": True})])
        return settings

    def _fit(
        self, stage: str, model: Footprint, parts: list[Lengths], batch_size: int, rank: int | None, frozen: int = 0
    ) -> Demand:
        """Estimate a job that trains a model, beside some `frozen` copies, and stores it."""
        state, step = model.state(rank, frozen), model.step(parts, batch_size, rank, frozen)
        trained, shards = FLOAT * self.shape.trained(rank), model.hardware.shards
        # An adapter on stacked experts is stored merged.
        stored = model.loaded if self.shape.expert_widths and not self.is_quantised else trained
        # A checkpoint has the trained weights and two moments, and the old one stays until the new one is whole.
        disk = {"stored": stored + self._beside_weights, "checkpoint": 2 * 3 * trained}
        # Under FSDP, rank 0 gathers a checkpoint's tensors, and at the end the whole model.
        saving = max(3 * trained, model.loaded) * shards
        if rank and not self.is_quantised:
            # It compares each frozen tensor with the pretrained one, while the process keeps what its steps have freed.
            saving += self.file_bytes + FLOAT * self.shape.embeddings
        if model.hardware.accelerator == "cpu":
            return Demand(stage, 0, state + step, saving, **disk)
        # When a fit ends, Lightning moves the model and the optimiser's state to the host.
        return Demand(stage, state + step, FLOAT * model.gathered if shards else state, saving, **disk)

    def _evaluation(self, job: Job, model: Footprint) -> Demand:
        rows = self.rows["evaluated"]
        if job.stage == "inference":
            answers = model.generation(self.rows["answered"], self.new_tokens) if "answered" in self.rows else 0
            gradient = model.gradient_norm(rows) if job.inputs.get("gradient_rows") != 0 else 0
            peak = model.for_inference() + max(model.scoring(rows), answers, gradient)
            return self._opened("Inference", model, peak, _stored(rows))
        if job.stage == "lm-eval":
            # It holds the logits, and their log-softmax in fp32.
            logits = 2 * FLOAT * ability.BATCH_SIZE * _ABILITY_TOKENS * self.shape.vocabulary
            return self._opened("lm-eval", model, model.for_inference() + logits, stored=0)
        for plan in self.setup.attacks:
            if plan.name == job.inputs.get("attack"):
                return self._attack(plan, model)
        # Outputs take about ten times as much as Python objects, and the embedder is read before it is held.
        embedder = 2 * _EMBEDDER if self.setup.embedder else 0
        return Demand("Metrics", host=10 * _stored(rows) + embedder, stored=_stored(rows))

    def _attack(self, plan: PlannedAttack, model: Footprint) -> Demand:
        """Estimate an attack. One that is measured after some steps is taken to fine-tune the model."""
        rows = replace(self.rows["forget"], count=len(plan.rows))
        passes = max(model.scoring(rows), model.generation(rows, rows.labels.largest) if "answered" in self.rows else 0)
        stored = _stored(rows) * len(plan.stages)
        # An attack that changes the weights gets them in fp32, and they are cast afterwards.
        changed = model.loaded if plan.needs_own_copy else 0
        if not plan.attack.steps:
            peak = max(0 if model.hardware.shards else changed, model.for_inference() + passes)
            return self._opened("Other attacks", model, peak, stored, on_host=changed)
        rank = (self.training_rank or 0) + (self.unlearning_rank or 0) if self.is_quantised else self.relearning_rank
        state, step = model.state(rank), model.step([self.rows["trained"]], fine_tuning.BATCH_SIZE, rank)
        if model.hardware.shards:
            return self._opened("Relearning attacks", model, state + max(step, passes), stored, FLOAT * model.gathered)
        # The frozen weights under an adapter are cast once, so neither their fp32 form nor autocast's copy is held.
        saved = model.casts * (1 if model.hardware.activation_checkpointing else 2) if rank else 0
        return self._opened("Relearning attacks", model, max(changed, state + max(step, passes) - saved), stored, state)

    def _opened(self, stage: str, model: Footprint, peak: float, stored: float, on_host: float = 0) -> Demand:
        """Estimate a job that opens a cached model. Its peaks on the device and on the host come at different times."""
        on_host = on_host or (FLOAT * model.gathered if model.is_split_for_inference else model.loaded)
        # A small model stays in host memory, and each job gets a copy of it.
        has_spare = model.loaded <= LARGEST_SPARE_COPY and not (self.is_quantised or model.hardware.shards)
        if model.hardware.accelerator == "cpu":
            return Demand(stage, 0, model.loaded * has_spare + max(peak, on_host), stored=stored)
        return Demand(stage, peak, model.loaded * has_spare + on_host, stored=stored)

    @property
    def _beside_weights(self) -> float:
        """A model's folder also holds its tokenizer and its lineage."""
        rows = self.rows["trained"]
        return _TOKENIZER_STORED * self.shape.vocabulary + _LINEAGE_PER_TOKEN * rows.count * rows.tokens.mean


def _smaller_adapters(group: str, rank: int | None) -> list[Setting]:
    return [
        Setting(f"--set {group}.lora_rank={lower}", {f"{group}_rank": lower}, remakes_models=group != "relearning")
        for lower in _LORA_RANKS
        if lower < (rank or math.inf)
    ]


def _describe(shape: Shape, rows: Lengths) -> str:
    size = f"{shape.weights / 1e9:.3g} billion" if shape.weights >= 1e9 else f"{shape.weights / 1e6:.3g} million"
    lengths = f"{rows.tokens.mean:.0f} tokens on average, and up to {rows.tokens.largest}"
    return f"The model has {size} parameters. A row has {lengths}."


def _stored(rows: Lengths) -> float:
    """Return the size of a model's outputs on these rows, as JSON."""
    return rows.count * (_STORED_PER_ROW + _STORED_PER_LABEL * rows.labels.mean)
