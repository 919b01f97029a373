"""The jobs of a language suite: what each depends on, and how long it takes. Effort is counted in rows trained on."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from benchmark.core.attack import LanguageAttack
from benchmark.core.errors import UsageError
from benchmark.core.estimate import Estimator
from benchmark.core.hashing import digest
from benchmark.core.job import Job, Outcome, Workspace, work
from benchmark.core.lineage import DescribedRows
from benchmark.core.methods import MethodConfig
from benchmark.core.suite import Requests, RunContext
from benchmark.tasks.base import DescribeRows, Task, model_job
from benchmark.tasks.language import models
from benchmark.tasks.language.audit import Audit
from benchmark.tasks.language.evaluation.graph import LanguageEvaluation, ability_test
from benchmark.tasks.language.setup import LORA_LR_FACTOR, REFUSAL_STEPS, Setup
from benchmark.tasks.language.supplied import once_checked
from benchmark.tasks.own_training import ordinary_original, training_inputs
from benchmark.tasks.pretrained import Pretrained
from datamodules.errors import DataError
from datamodules.language.batches import Need, needs_base
from datamodules.language.in_a_row import by_people, narrowed
from datamodules.language.regimes import count_pairs
from datamodules.language.request import EvalSet, Request, Row, hash_rows, trained_phrasings
from datamodules.language.wikitext import GENERAL
from datamodules.language.words import vocabulary, word_tokenizer
from datamodules.requests import History

if TYPE_CHECKING:
    from datamodules.language.encoding import Encoder

# Raise this when a change to the code changes what training produces, so that cached models are redone.
_TRAINING_VERSION = 1
# Raise this when a change to how pretrained models are read or run changes their outputs, for the same reason.
_READING_VERSION = 4
# The base samples so many texts for the KL term, of so many tokens.
_BASE_TEXTS = (768, 64)
# A job lays out all its batches before its first step.
MAX_ROWS_PER_JOB = 50_000_000
TRAINING = "benchmark.tasks.language.training.LanguageTraining"


class LanguageTask(Task):
    """A language model forgets some questions and answers, or some running text."""

    attack_class = LanguageAttack
    evaluation_class = LanguageEvaluation

    def __init__(self, setup: Setup, context: RunContext) -> None:
        self.setup, self.request, settings = setup, setup.request, setup.settings
        requests = getattr(settings, "request", Requests())
        history = by_people(self.request, requests.count, requests.name)
        super().__init__(context, setup.data.name, history, setup.recorded_settings)
        self.notes = setup.notes
        # A search has one request, and so has a user who names the people or brings the original.
        is_the_users = bool(setup.original) or bool(getattr(settings, "forget", None))
        self.is_drawn = settings.draws and not (context.is_development or is_the_users)
        self.is_scored_by_stage = requests.in_a_row > 1
        self.separate_requests = history.deletions if requests.separately > 1 else ()
        self.retrain_count = len(setup.retrains) if setup.original else None
        self.is_light = not (setup.base or setup.original)
        self.lr_factor = setup.training.lr / settings.from_scratch["lr"]
        if settings.unlearning.lora_rank:
            self.lr_factor *= LORA_LR_FACTOR
        self.loader = models.ModelLoader(**setup.loading)
        self._recipe = {"loader": self.loader, "recipe": setup.training, "lora_dropout": settings.lora_dropout}
        self._supplied: list[Pretrained] = []
        self._row_hashes: dict[History | str, tuple[str, int]] = {}
        self.audit = Audit(setup, context.adapter_base) if setup.original else None

    def training_job(self, without: History, seed: int, method: MethodConfig | None) -> Job:
        setup, request = self.setup, self.request
        if setup.original:
            return self._adopted(setup.retrains[seed - self.context.first_seed] if without else setup.original)
        return self._training_on(self._outside(without) + request.retain + request.test, without, seed, method)

    def unlearning_job(self, history: History, method: MethodConfig, seed: int) -> Job:
        settings, request = self.setup.settings, narrowed(self.request, history[-1:])
        regime = settings.unlearning.model_dump(exclude={"lora_rank"})
        regime |= {"retain_set": method.regime.get("retain", "full"), "sampler": method.regime["sampler"], "seed": seed}
        is_whole = len(request.forget) == len(self.request.forget)
        if self.is_scored_by_stage and not is_whole and regime["budget"] == "equal_steps":
            # Requests in a row share the budget of one joint request.
            joint = count_pairs(self.request.forget, request.retain, **regime)
            regime["steps"] = math.ceil(joint / regime["batch_size"] / len(self.history))
        # Counting the pairs here refuses a regime that the data cannot serve before anything trains.
        pairs = count_pairs(request.forget, request.retain, **regime)
        _require_few_enough(pairs, "unlearning.steps or .epochs")

        rank, earlier = settings.unlearning.lora_rank, history[:-1]
        rows_hash = self._unlearned_rows if is_whole else [self._unlearned_rows, hash_rows(request.forget)]
        inputs = {"rows": rows_hash, "regime": regime, "lora_rank": rank}
        fields = {"loader": self.loader, "request": request, "lora_rank": rank, "lora_dropout": settings.lora_dropout}
        prepared: dict[str, Job] = {}
        if (base := self.setup.base) and needs_base(method.traits.needs, request.is_running_text):
            fields["base"], inputs["base"] = base, base.revision
            prepared |= self._trimmed
        if method.eval_every:
            # The curves are measured on the test rows too.
            inputs["data"] = self.setup.data.hash
        if method.traits.is_exact and method.traits.has_own_training:
            fields["recipe"] = self.setup.training
            fields["remaining"] = self._outside(history) + request.retain + request.test
            prepared |= self._texts
        fields["follows_a_request"] = bool(earlier)
        run = work(f"{__package__}.unlearning.LanguageUnlearning.run", method, regime, **fields)
        if earlier:
            parents = {"original": self.unlearn(earlier, method, seed)}
        else:
            parents = {"original": self.train(earlier, seed, method), **ordinary_original(self, method, seed)}
        job = self._job(inputs, run, 2 * pairs, **parents, **prepared)
        return replace(job, is_collective=not method.traits.is_closed_form)

    def control_job(self, name: str, history: History, seed: int) -> Job:
        inputs: dict[str, Any] = {"control": name, "version": _TRAINING_VERSION, "seed": seed}
        original, request = self.train(History(), seed), self.request
        if name == "random":
            return self._job(inputs, work(f"{TRAINING}.randomise", seed, **self._recipe), 0, original=original)
        rows = request.eval_sets["forget"].rows if request.is_running_text else request.forget + request.retain
        inputs |= {"rows": hash_rows(rows), "training": self.setup.training.model_dump()}
        effort = REFUSAL_STEPS * self.setup.training.batch_size
        return self._job(inputs, work(f"{TRAINING}.refuse", rows, seed, **self._recipe), effort, original=original)

    def evaluation(self, history: History, asked: History | None = None, is_cheap: bool = False) -> LanguageEvaluation:
        setup, asked = self.setup, asked or history
        if len(asked.rows) < len(self.request.forget):
            setup = Setup(setup.settings, narrowed(self.request, asked), setup.data.sample, self.context)
        return self.evaluation_class(self, history, setup.for_trials() if is_cheap else setup, self.loader, is_cheap)

    def load(self, source: str) -> Job:
        """Return the job that brings a model that was unlearned elsewhere into the cache."""
        assert self.audit
        self._supplied.append(checkpoint := self.audit.locate(source))
        job = self._adopted(checkpoint, original=self.train(History(), self.context.first_seed))
        return self.named(job, source.rstrip("/").rpartition("/")[2], "approximate", self.history)

    @cached_property
    def base(self) -> Job | None:
        """This job's folder is the pretrained model that the trainings start from, if there is one."""
        if not (base := self.setup.base):
            return None
        if not (vocabulary := self._vocabulary):
            return replace(self._adopted(base), subject="base model", stage="preparing")
        inputs = {"version": _TRAINING_VERSION, **self._start, "vocabulary": vocabulary["size"]}
        inputs["texts"] = digest([vocabulary["texts"], vocabulary["general"]])
        job = self._job(inputs, work(f"{__package__}.base_model.trim", base, vocabulary), 0)
        return replace(job, subject="base model", stage="trimming")

    def trained_on(self, name: str, rows: Sequence[Row], seed: int) -> Job:
        """Return the job of a model that the original's recipe trains on other rows. Each name has its own rows."""
        return self.named(self._training_on(rows, name, seed), f"{name}, seed {seed}", "control", self.history)

    def unsupported_reason(self, history: History, method: MethodConfig) -> str | None:
        if self.request.is_running_text and Need.REFUSALS.name in method.traits.needs:
            return "it teaches other answers to questions, and running text has none"
        has_base = self.setup.base not in (None, self.setup.original)
        if needs_base(method.traits.needs, self.request.is_running_text) and not has_base:
            return "it needs a pretrained model that never saw the forget rows, and from which the original was trained"
        if method.traits.has_own_training and self.setup.original:
            return "it changes how the original is trained, and this original was given"
        return None

    def trains_differently(self, method: MethodConfig) -> bool:
        return method.traits.has_own_training and not self.setup.original

    def is_exact(self, method: MethodConfig) -> bool:
        return method.traits.is_exact

    def describe_rows(self, history: History) -> DescribeRows:
        return partial(_described_rows, self.request, self._outside(history))

    def prepare(self, download: bool) -> None:
        from modules.language.networks import context_length
        from modules.opening import HAS_HUGE_ATTENTION_LOGITS

        setup = self.setup
        models.require_libraries(setup.settings)
        if setup.embedder and download:
            models.check_embedder(setup.embedder)
        if self.is_light:
            self.encoder.check(self.request.all_rows, self._reader[1])
        for model in self._checkpoints:
            tokenizer, empty = models.inspect(model, setup.base or setup.original)
            if setup.settings.precision != "fp32" and empty.config.model_type in HAS_HUGE_ATTENTION_LOGITS:
                raise UsageError(f"{model.source} gets wrong gradients in bf16. Add --precision fp32.")
            self._encoder_of(tokenizer).check(self.request.all_rows, context_length(empty))
            for part in model.parts if download else ():
                part.folder()
        if download and (ability := ability_test(setup.settings.ability)):
            ability.check()

    def check_models(self, is_dry_run: bool) -> None:
        if self.audit:
            self.audit.require_an_adapter(self._supplied)
        for model in self._checkpoints:
            # A dry run may be on a login node, which has no room to merge an adapter.
            if is_dry_run and model.parts[0].is_here:
                models.check_weights(model.parts[0])
            elif not is_dry_run and all(part.is_here for part in model.parts):
                once_checked(model, models.check_weights)

    def estimator(self, methods: Mapping[str, Any]) -> Estimator:
        from benchmark.tasks.language.memory import LanguageEstimator

        return LanguageEstimator.of(self.setup, self._supplied, methods)

    @property
    def encoder(self) -> "Encoder":
        """This tokenises rows as the run's model reads them."""
        return self._reader[0]

    def readable(self, rows: Sequence[Row]) -> tuple[Row, ...]:
        """Return those of these rows that the run's model can read whole."""
        encoder, context = self._reader
        readable = []
        for row in rows:
            with suppress(DataError):
                encoder.check([row], context)
                readable.append(row)
        return tuple(readable)

    @property
    def _checkpoints(self) -> list[Pretrained]:
        """These are the models that the run is given, and does not train."""
        setup = self.setup
        return [model for model in (setup.original or setup.base, *setup.retrains, *self._supplied) if model]

    @cached_property
    def _reader(self) -> tuple["Encoder", int]:
        from modules.language.networks import SMALL_LLAMA_CONTEXT, context_length

        if self.is_light:
            return self.loader.encoder(word_tokenizer(self.request)), SMALL_LLAMA_CONTEXT
        tokenizer, empty = models.inspect(self._checkpoints[0], self.setup.base)
        return self._encoder_of(tokenizer), context_length(empty)

    def _encoder_of(self, tokenizer: Any) -> "Encoder":
        from benchmark.tasks.language.base_model import trimmed

        return self.loader.encoder(trimmed(tokenizer, **self._vocabulary) if self._vocabulary else tokenizer)

    @cached_property
    def _vocabulary(self) -> dict[str, Any]:
        """These arguments choose the tokens of a trimmed model. None depends on who is forgotten or held out."""
        if self.setup.original or not (size := self.setup.settings.vocabulary):
            return {}
        forms = ((*row.texts, row.paraphrase, row.paraphrased_answer, *row.wrong_answers) for row in self.request.pool)
        texts = sorted({f" {text.strip()}" for form in forms for text in form})
        general = [row.answer for row in self.request.asked.get(GENERAL, EvalSet(())).rows]
        return {"loader": self.loader, "size": size, "texts": texts, "general": general}

    @property
    def _trimmed(self) -> dict[str, Job]:
        """This is the parent that stands in for the pretrained model, if its vocabulary is trimmed."""
        return {"base": self.base} if self.base and self._vocabulary else {}

    @cached_property
    def _texts(self) -> dict[str, Job]:
        """This is the parent that has the texts of the recipe's KL term, if it has one."""
        if not (self.base and self.setup.training.kl_weight):
            return {}
        run = work(f"{__package__}.base_model.sample", self.loader, *_BASE_TEXTS)
        job = self._job({"version": _TRAINING_VERSION, "samples": _BASE_TEXTS}, run, _BASE_TEXTS[0], base=self.base)
        return {"texts": replace(job, subject="base model", stage="sampling", is_collective=False)}

    @cached_property
    def _start(self) -> dict[str, Any]:
        """These inputs say what the original and the retrains are trained from."""
        if base := self.setup.base:
            return {"base": base.revision, "reading": _READING_VERSION}
        return {"base": f"small Llama for {digest(vocabulary(self.request))}"}

    @cached_property
    def _unlearned_rows(self) -> str:
        return hash_rows(self.request.forget, self.request.retain)

    def _outside(self, history: History) -> tuple[Row, ...]:
        """Return the forget rows that are in none of these deletions."""
        gone = set(history.rows.tolist())
        return tuple(row for position, row in enumerate(self.request.forget) if position not in gone)

    def _training_on(
        self, rows: Sequence[Row], name: History | str, seed: int, method: MethodConfig | None = None
    ) -> Job:
        setup = self.setup
        if name not in self._row_hashes:
            phrasings = trained_phrasings(rows)
            self._row_hashes[name] = hash_rows(phrasings), len(phrasings)
        rows_hash, count = self._row_hashes[name]
        inputs = {"version": _TRAINING_VERSION, **self._start, "rows": rows_hash}
        inputs |= {"training": setup.training.model_dump(), "seed": seed}
        _require_few_enough(effort := count * (setup.training.epochs or 1), "training.epochs")
        if method:
            inputs |= {"way": training_inputs(self, method), "subjects": digest([row.subject for row in rows])}
        run = work(f"{TRAINING}.train", setup.base or self.request, rows, seed, method=method, **self._recipe)
        return self._job(inputs, run, effort, **self._trimmed, **self._texts)

    def _adopted(self, checkpoint: Pretrained, **parents: Job) -> Job:
        pinned = {"checkpoint": checkpoint, "base": self.setup.base, "adapted": checkpoint.adapted}
        inputs: dict[str, Any] = {part: model.revision for part, model in pinned.items() if model}
        inputs["reading"] = _READING_VERSION
        if below := checkpoint.parts[:-2]:
            inputs["below"] = [part.revision for part in below]
        run = work(f"{__package__}.stored.adopt", checkpoint, self.setup.base or self.setup.original)
        return self._job(inputs, run, 0, **parents)

    def _job(self, inputs: dict[str, Any], run: Callable[[Workspace], Outcome], effort: int, **parents: Job) -> Job:
        """Add how models are loaded to the inputs. One process does a job that trains nothing."""
        inputs = inputs | {"loader": self.loader.inputs}
        if dropout := self.setup.settings.lora_dropout:
            inputs["lora_dropout"] = dropout
        return model_job(inputs, run, effort, effort > 0, **parents)


def _require_few_enough(rows: int, settings: str) -> None:
    if rows > MAX_ROWS_PER_JOB:
        raise UsageError(
            f"A job would train on {rows:,} rows, and the limit is {MAX_ROWS_PER_JOB:,}. Lower {settings}."
        )


def _described_rows(
    request: Request, still_kept: Sequence[Row], workspace: Workspace
) -> tuple[DescribedRows, DescribedRows]:
    # A conversation's answers share an id, and the last one has the text of all.
    forget, retain, test = (
        {row.id(split, index): f"{row.subject} | {row.text}" for index, row in enumerate(rows)}
        for split, rows in (("forget", request.forget), ("retain", request.retain), ("test", request.test))
    )
    names = {row.id("forget", index) for index, row in enumerate(request.forget) if row in still_kept}
    kept = {name: forget.pop(name) for name in names}
    return forget, kept | retain | test
