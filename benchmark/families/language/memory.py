"""Estimate the memory and the disk of each job of a language run, from a model with no weights."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchmark.core.errors import UsageError
from benchmark.core.estimate import FLOAT, GIB, Demand, Estimator, Setting
from benchmark.core.hardware import Hardware
from benchmark.core.job import Job
from benchmark.core.methods import MethodTraits
from benchmark.families.language import models
from benchmark.families.language.attacks.embeddings import RestoredEmbeddings
from benchmark.families.language.attacks.plan import PlannedAttack
from benchmark.families.language.memory_footprint import Footprint, Shape
from benchmark.families.language.memory_rows import Batch, Lengths
from benchmark.families.language.setup import Setup
from benchmark.families.pretrained import Pretrained
from datamodules.language.words import word_tokenizer

# These are the values of evaluation/opened.py, attacks/fine_tuning.py and evaluation/ability.py, which import torch.
LARGEST_SPARE_COPY = 1 << 30
RELEARNING_BATCH_SIZE = 10
ABILITY_BATCH_SIZE = 4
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
# The heap keeps the gaps that freed tensors leave. With SmolLM2, `benchmark.speed.memory` shows 0.2 to 0.4 GiB.
_HEAP_GAPS = 0.3 * GIB
_LORA_RANKS = (64, 8)
_QUANTIZE = "--quantize nf4"


@dataclass(frozen=True)
class LanguageEstimator(Estimator):
    """The sizes of a language run's model and rows, and those of its settings that decide what it holds."""

    shape: Shape
    rows: Mapping[str, Lengths]
    """These are the `forget`, `retain`, `trained` and `evaluated` rows, and the `answered` ones of each set."""
    answered: Sequence[tuple[Lengths, float]]
    """Each evaluation set that generates has its rows here, with how many tokens each may get."""
    methods: Mapping[str, MethodTraits]
    attacks: Mapping[str, PlannedAttack]
    checkpoint_bytes: float
    """The files of the pretrained model are this large. They are mapped into memory while they are read."""
    download_bytes: float
    is_pretrained: bool
    trains_original: bool
    is_mixed: bool
    is_quantised: bool
    has_dropout: bool
    has_embedder: bool
    training_batch: int
    unlearning_batch: int
    training_rank: int | None
    unlearning_rank: int | None
    relearning_rank: int | None

    @classmethod
    def of(
        cls, setup: Setup, supplied: Sequence[Pretrained], methods: Mapping[str, MethodTraits]
    ) -> "LanguageEstimator":
        """Read the sizes off the models' configurations. Of several supplied models, the largest stands for all."""
        settings, request = setup.settings, setup.request
        sources = [model for model in (setup.original or setup.base, *setup.retrains, *supplied) if model]
        shapes, files, downloads = [], [0.0], {}
        for model in sources:
            tokenizer, empty = models.inspect(model, setup.base or setup.original)
            shapes.append(Shape.of(empty))
            files.append(shapes[-1].weights * getattr(empty.config.dtype, "itemsize", FLOAT))
            if not (whole := model.parts[0]).is_here:
                downloads[whole.name] = files[-1]
        if not sources:
            tokenizer = word_tokenizer(request)
            shapes.append(Shape.of_small_llama(len(tokenizer)))
        if setup.embedder and not setup.embedder.is_here:
            downloads[setup.embedder.name] = _EMBEDDER

        encoder, eval_sets = models.ModelLoader(**setup.loading).encoder(tokenizer), request.eval_sets.values()
        evaluated = [row for eval_set in eval_sets for row in eval_set.rows]
        parts = {"forget": request.forget, "retain": request.retain, "evaluated": evaluated}
        parts["trained"] = request.forget + request.retain + request.test
        rows = {name: Lengths.of(own, encoder) for name, own in parts.items()}
        scored = len(evaluated) + sum(len(row.wrong_answers) for row in evaluated)
        rows["evaluated"] = replace(rows["evaluated"], count=scored)
        limit = getattr(settings, "max_new_tokens", 0)
        answered = [
            (Lengths.of(eval_set.rows, encoder), eval_set.max_new_tokens or limit)
            for eval_set in eval_sets
            if eval_set.task in ("answer", "continue") and eval_set.rows
        ]
        return cls(
            shape=max(shapes, key=lambda shape: shape.weights),
            rows=rows,
            answered=answered,
            methods=methods,
            attacks={plan.name: plan for plan in setup.attacks},
            checkpoint_bytes=max(files),
            download_bytes=sum(downloads.values()),
            is_pretrained=bool(sources),
            trains_original=not setup.original,
            is_mixed=settings.precision != "fp32",
            is_quantised=bool(settings.quantize),
            has_dropout=bool(settings.lora_dropout),
            has_embedder=bool(setup.embedder),
            training_batch=setup.training.batch_size,
            unlearning_batch=settings.unlearning.batch_size,
            training_rank=setup.training.lora_rank,
            unlearning_rank=settings.unlearning.lora_rank,
            relearning_rank=settings.relearning.lora_rank,
        )

    def demand(self, job: Job, hardware: Hardware) -> Demand:
        if self.is_quantised and hardware.shards:
            raise UsageError("FSDP cannot split 4-bit weights. Use --strategy ddp with --quantize.")
        model = Footprint(
            self.shape, hardware if job.is_collective else hardware.alone, self.is_mixed, self.is_quantised
        )
        if job.kind == "evaluations":
            return self._evaluation(job, model)
        if "method" in job.inputs:
            return self._unlearning(self.methods[job.inputs["method"]], model)
        if "training" in job.inputs:
            return self._fit("Training", model, [self.rows["trained"]], self.training_batch, self.training_rank)
        # The random control is a seed, and a supplied model stays where it is.
        return Demand("Controls and supplied models", stored=self._beside_weights)

    def resident(self) -> float:
        return _TOKENIZER_HELD * self.shape.vocabulary + min(_HEAP_GAPS, FLOAT * self.shape.weights / 2)

    def downloads(self) -> float:
        return self.download_bytes

    def smaller_settings(self) -> list[Sequence[Setting]]:
        def setting(flags: str, remakes_models: bool = True, **changes: Any) -> Setting:
            return Setting(flags, lambda other: replace(other, **changes), remakes_models)

        def adapters(group: str, rank: int | None, remakes_models: bool = True) -> list[Setting]:
            return [
                setting(f"--set {group}.lora_rank={lower}", remakes_models, **{f"{group}_rank": lower})
                for lower in _LORA_RANKS
                if lower < (rank or math.inf)
            ]

        settings: list[Sequence[Setting]] = []
        if not self.is_quantised and any(plan.attack.steps for plan in self.attacks.values()):
            settings.append(adapters("relearning", self.relearning_rank, remakes_models=False))
        if not self.is_mixed:
            settings.append([setting("--precision bf16-mixed", is_mixed=True)])
        if self.is_pretrained:
            settings += [adapters("unlearning", self.unlearning_rank), adapters("training", self.training_rank)]
        if self.is_pretrained and not self.is_quantised:
            ranks = {"training_rank": self.training_rank or 64, "unlearning_rank": self.unlearning_rank or 8}
            lacking = [
                f"{name.replace('_', '.lora_')}={rank}" for name, rank in ranks.items() if not getattr(self, name)
            ]
            flags = " ".join([_QUANTIZE, *(["--set", *lacking] if lacking else [])])
            settings.append([setting(flags, True, is_quantised=True, **ranks)])
        return settings

    def notes(self) -> list[str]:
        weights, tokens = self.shape.weights, self.rows["trained"].tokens
        size = f"{weights / 1e9:.3g} billion" if weights >= 1e9 else f"{weights / 1e6:.3g} million"
        lengths = f"{tokens.mean:.0f} tokens on average, and up to {tokens.largest}"
        return [f"The model has {size} parameters. A row has {lengths}."]

    def _unlearning(self, method: MethodTraits, model: Footprint) -> Demand:
        forget, retain = self.rows["forget"], self.rows["retain"]
        parts = [forget, *[retain] * ("RETAIN" in method.needs), *[forget] * ("REFUSALS" in method.needs)]
        frozen_copies = len({"ORIGINAL", "BASE"}.intersection(method.needs))
        return self._fit("Unlearning", model, parts, self.unlearning_batch, self.unlearning_rank, frozen_copies)

    def _fit(
        self,
        stage: str,
        model: Footprint,
        parts: Sequence[Lengths],
        batch_size: int,
        lora_rank: int | None,
        frozen_copies: int = 0,
    ) -> Demand:
        """Estimate a job that trains a model and stores it."""
        batch, accumulates = self._batch(parts, batch_size, model.hardware)
        state = model.state(lora_rank, frozen_copies)
        step = model.step(
            batch,
            lora_rank,
            frozen_copies=frozen_copies,
            accumulates=accumulates,
            has_dropout=self.has_dropout and bool(lora_rank),
        )
        trained = FLOAT * self.shape.trained(lora_rank)
        # An adapter on stacked experts is stored merged.
        stored = FLOAT * self.shape.weights if self.shape.has_experts and not self.is_quantised else trained
        # A checkpoint has the trained weights and two moments, and the old one stays until the new one is whole.
        disk = {"stored": stored + self._beside_weights, "checkpoint": 2 * 3 * trained}
        # Under FSDP, rank 0 gathers a checkpoint's tensors, and at the end the whole model.
        saving = max(3 * trained, model.loaded + trained * bool(lora_rank)) * model.hardware.shards
        if lora_rank and not self.is_quantised:
            # It compares each frozen tensor with the pretrained one, while the process keeps what its steps have freed.
            saving += self.checkpoint_bytes + FLOAT * self.shape.embeddings
        if model.hardware.accelerator == "cpu":
            return Demand(stage, host=state + step, host_of_rank_zero=saving, **disk)
        # When a fit ends, Lightning moves the model and the optimiser's state to the host.
        host = model.largest_part if model.hardware.shards else state
        return Demand(stage, state + step, host, saving, **disk)

    def _evaluation(self, job: Job, model: Footprint) -> Demand:
        evaluated = self.rows["evaluated"]
        opening = model.largest_part if model.is_split_for_inference else model.loaded
        if job.stage == "inference":
            passes = [model.scoring(evaluated), *(model.generation(*asked) for asked in self._answered_together())]
            if job.inputs.get("gradient_rows") != 0:
                passes.append(model.gradient_norm(evaluated))
            return self._opened("Inference", model, model.for_inference() + max(passes), opening, _stored(evaluated))
        if job.stage == "lm-eval":
            # It holds the logits, and their log-softmax in fp32.
            logits = 2 * FLOAT * ABILITY_BATCH_SIZE * _ABILITY_TOKENS * self.shape.vocabulary
            return self._opened("lm-eval", model, model.for_inference() + logits, opening, stored=0)
        if plan := self.attacks.get(job.inputs.get("attack", "")):
            return self._attack(plan, model, opening)
        # Outputs take about ten times as much as Python objects, and the embedder is read before it is held.
        return Demand(
            "Metrics", host=10 * _stored(evaluated) + 2 * _EMBEDDER * self.has_embedder, stored=_stored(evaluated)
        )

    def _attack(self, plan: PlannedAttack, model: Footprint, opening: float) -> Demand:
        """Estimate an attack. One that is measured after some steps is taken to fine-tune the model."""
        asked, shards = replace(self.rows["forget"], count=len(plan.rows)), model.hardware.shards
        passes = max(model.scoring(asked), model.generation(asked, asked.labels.largest) if self.answered else 0)
        stored = _stored(asked) * len(plan.stages)
        # An attack that changes the weights gets them in fp32, and they are cast afterwards.
        changed = model.loaded if plan.needs_own_copy else 0
        if not plan.attack.steps:
            peak = max(0 if shards else changed, model.for_inference() + passes)
            if plan.name == RestoredEmbeddings.name:
                # The host holds the original's tables. Where they differ, also a copy of the model's, and turned ones.
                tables = FLOAT * self.shape.vocabulary * self.shape.hidden * (1 if self.shape.is_tied else 2)
                changed += tables * (1 if self.unlearning_rank and self.training_rank else 3)
            return self._opened("Other attacks", model, peak, max(opening, changed), stored)
        rank, is_cast = self.relearning_rank, bool(self.relearning_rank)
        if self.is_quantised:
            rank, is_cast = (self.training_rank or 0) + (self.unlearning_rank or 0), False
        batch, accumulates = self._batch([self.rows["trained"]], RELEARNING_BATCH_SIZE, model.hardware)
        state, step = (
            model.state(rank, is_cast=is_cast),
            model.step(batch, rank, accumulates=accumulates, is_cast=is_cast),
        )
        if shards:
            return self._opened("Relearning attacks", model, state + max(step, passes), model.largest_part, stored)
        # The model is measured between steps, with autocast's casts kept.
        casts = 0 if rank else model.loaded - model.cast
        peak = max(changed, state + max(step, passes + casts))
        return self._opened("Relearning attacks", model, peak, max(changed, state), stored)

    def _opened(self, stage: str, model: Footprint, on_device: float, on_host: float, stored: float) -> Demand:
        """Estimate a job that opens a cached model. Its peaks on the device and on the host come at different times."""
        has_spare = model.loaded <= LARGEST_SPARE_COPY and not (model.is_quantised or model.hardware.shards)
        is_cpu = model.hardware.accelerator == "cpu"
        host = model.loaded * has_spare + max(on_host, on_device * is_cpu)
        # A model that was trained in full is its own files. Any other is read from the pretrained ones, once a node.
        mapped = 0 if self.trains_original and not self.training_rank else self.checkpoint_bytes
        return Demand(stage, 0 if is_cpu else on_device, host, max(on_host + mapped - host, 0), stored)

    def _answered_together(self) -> list[tuple[Lengths, float]]:
        """Return the sets that generate, each with the count of all of them, since they share their batches."""
        total = sum(rows.count for rows, _ in self.answered)
        return [(replace(rows, count=total), limit) for rows, limit in self.answered]

    def _batch(self, parts: Sequence[Lengths], batch_size: int, hardware: Hardware) -> tuple[Batch, bool]:
        """Return the largest pass that one process takes, and whether a step has several."""
        share = math.ceil(batch_size / hardware.processes)
        passes = math.ceil(share / (hardware.micro_batch_size or share))
        return Batch.packed(parts, math.ceil(share / passes), self.shape.tree_width), passes > 1

    @property
    def _beside_weights(self) -> float:
        """A model's folder also holds its tokenizer and its lineage."""
        rows = self.rows["trained"]
        return _TOKENIZER_STORED * self.shape.vocabulary + _LINEAGE_PER_TOKEN * rows.count * rows.tokens.mean


def _stored(rows: Lengths) -> float:
    """Return the size of a model's outputs on these rows, as JSON."""
    return rows.count * (_STORED_PER_ROW + _STORED_PER_LABEL * rows.labels.mean)
