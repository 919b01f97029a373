"""From what the user asked for to the rows of a board and the jobs behind them."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from benchmark.core import overrides
from benchmark.core.errors import UsageError, require_known
from benchmark.core.hardware import Accelerator, Hardware, Strategy
from benchmark.core.job import Job, ModelJobs, digest, source_hash, with_ancestors
from benchmark.core.options import Options
from benchmark.core.suite import FIRST_DEVELOPMENT_SEED, RESERVED_NAMES, Auditor, Experiment, MethodConfig, Suite
from benchmark.engine.command import command_for
from benchmark.engine.launch import Topology
from benchmark.engine.searches import built_in_searches, read_searches
from leaderboards.schema import Identity, Search, Tuning
from modules import registry

_REFERENCES = ("retrain", "original")
_SPLITTING_FLAGS = ("strategy", "micro_batch_size", "activation_checkpointing")


@dataclass(frozen=True)
class Entry:
    """One row of the board."""

    identity: Identity
    cells: list[ModelJobs]
    originals: list[ModelJobs]
    retrains: list[ModelJobs]
    """Those that removal is judged against: the plan's own, unless the method changes how they are trained."""

    @property
    def all_cells(self) -> list[ModelJobs]:
        return self.cells + self.originals + self.retrains


class Plan:
    """Building one checks every name, setting and row, and trains nothing."""

    def __init__(
        self, suite: Suite, options: Options, development: bool = False, place: Topology | None = None
    ) -> None:
        self.suite, self.options, self.place = suite, options, place or Topology()
        for flag in () if suite.splits_models else _SPLITTING_FLAGS:
            if getattr(options, flag):
                raise _meaningless(flag, suite)
        self.scale = require_known("scale", options.scale or next(iter(suite.scales)), suite.scales)
        self.out = Path(
            options.out or ("runs/audit" if options.unlearned else f"runs/{suite.name}-{self.scale}")
        ).expanduser()
        self.regimes = _regimes(suite, options)
        names = _method_names(suite, options)

        scale = suite.scales[self.scale]
        if scale.needs_data and not options.data:
            raise UsageError(f"--scale {self.scale} needs --data: {scale.needs_data}.")
        sources = {name: value for name in overrides.HAVE_FLAGS if (value := getattr(options, name))}
        for flag in sources.keys() - suite.settings.model_fields.keys():
            raise _meaningless(flag, suite)
        # A user's model or original takes the place of all the scale's checkpoints.
        replaced = ("model", "original", "retrain") if options.model or options.original else ()
        defaults = {name: value for name, value in scale.settings.items() if name not in replaced}
        settings = overrides.apply_to_settings(suite.settings, defaults | sources, options.overrides)
        self.experiment: Experiment = suite.open(settings, development)
        self.hardware = _hardware(options, self.place, self.experiment.is_light)

        # Last, since importing a method imports torch, and the checks above should answer at once.
        self.sources = _sources_by_name(suite, names)
        self.methods = {name: registry.load(suite.family, source) for name, source in self.sources.items()}
        self._own_searches = _own_searches(options, self.methods)
        self.searches = built_in_searches(suite.name) | self._own_searches
        idle = [name for name in registry.summaries(suite.family) if name not in self.methods]
        overrides.refuse_unused(options.overrides, suite.settings, self.methods, idle)

        first, count = (
            FIRST_DEVELOPMENT_SEED if development else 0,
            options.seeds or (suite.tuning_seeds if development else scale.seeds),
        )
        count = 1 if options.unlearned else count
        self.seeds = range(first, first + count)
        self.originals = [self.experiment.original(seed) for seed in self.seeds]
        retrains = self.experiment.retrain_count
        retrains = max(count, scale.min_retrains) if retrains is None else retrains
        self.retrains = [self.experiment.retrain(first + index) for index in range(retrains)]

    def board(self) -> list[Entry]:
        """The controls, and every method in every regime."""
        controls = {"original": self.originals, "retrain": self.retrains}
        for name in () if self.options.unlearned else self.suite.controls:
            controls[name] = [self.experiment.control(name, seed) for seed in self.seeds]
        entries = [self._entry(cells, method=name, role="control") for name, cells in controls.items() if cells]
        entries += [self._default_entry(name, regime) for regime in self.regimes for name in self.methods]
        entries += self._audited_entries() if self.options.unlearned else []
        part, parts = self.options.shard or (1, 1)
        return entries[part - 1 :: parts]

    def method_entry(
        self,
        name: str,
        regime: dict[str, str],
        values: dict[str, Any],
        tuning: Tuning | None,
        search: Search | None = None,
    ) -> Entry:
        """A method with `values` in place of its own defaults, and `--set` over both."""
        method, source = self.methods[name], self.sources[name]
        hyperparameters, hand_set = overrides.apply_to_method(name, method, values, self.options.overrides)
        variant = MethodConfig(name, self.suite.family, self.sources[name], hyperparameters, regime)
        experiment = self.experiment.for_method(variant)
        entry = self._entry(
            [experiment.unlearned(variant, seed) for seed in self.seeds],
            method=name,
            role="method",
            regime=regime,
            hyperparameters=hyperparameters,
            tuning="hand-set" if hand_set else tuning,
            search=search,
            code=source_hash(method),
            source=f"{registry.split_source(source)[0].name}:{method.__name__}" if registry.is_file(source) else None,
        )
        if experiment is self.experiment:
            return entry
        originals = [experiment.original(cell.seed) for cell in self.originals]
        return replace(entry, originals=originals, retrains=[experiment.retrain(cell.seed) for cell in self.retrains])

    def jobs(self, entries: Sequence[Entry]) -> list[Job]:
        """The long trainings come first, so that side-by-side workers finish together."""
        references = self.originals + self.retrains
        # Shards start on different ones, where they would otherwise all wait for the first.
        turn = (self.options.shard or (1,))[0] % len(references) - 1
        references = references[turn:] + references[:turn]
        cells = references + [cell for entry in entries for cell in entry.all_cells]
        return with_ancestors([*(cell.model for cell in cells), *(cell.evaluation for cell in cells)])

    def file_stem(self, entry: Entry) -> str:
        """Ends in a hash of the configuration, so a run with other settings overwrites nothing."""
        identity = entry.identity
        configuration = digest([identity.suite_version, [cell.evaluation.key for cell in entry.all_cells]])[:8]
        method = re.sub(r"[^\w.-]+", "-", identity.method)[:60]
        if method != identity.method:
            configuration = digest([identity.method, configuration])[:8]
        return "_".join([identity.suite, identity.scale, method, *identity.regime.values(), configuration])

    def _default_entry(self, name: str, regime: dict[str, str]) -> Entry:
        method, search = self.methods[name], self.searches.get(name)
        is_users = name in self._own_searches
        if (published := self.suite.scales[self.scale].hyperparameters) is not None and not is_users:
            return self.method_entry(name, regime, overrides.meant_for(name, method, published), "untuned")
        if not (search and method.search_space):
            return self.method_entry(name, regime, {}, "untuned" if method.search_space else None)
        is_default_regime = all(regime[part] == choice.default for part, choice in self.suite.regimes.items())
        is_tuned = search.suite == self.suite.name and is_default_regime and self.experiment.is_as_tuned
        values: dict[str, Any] = dict(search.best)
        # A user's search at this very scale has found the rate itself.
        if "lr" in values and not (is_users and search.scale == self.scale):
            values["lr"] = float(f"{values['lr'] * self.experiment.lr_factor:.3g}")
        return self.method_entry(name, regime, values, "tuned" if is_tuned else "untuned", search)

    def _audited_entries(self) -> list[Entry]:
        """Each is known by the last part of its path, or by as many parts as set it apart."""
        paths = [Path(os.path.normpath(Path(source).expanduser().absolute())) for source in self.options.unlearned]
        for parts in range(1, 1 + max(len(path.parts) for path in paths)):
            names = ["/".join(path.parts[-parts:]) for path in paths]
            if len(set(names) - set(RESERVED_NAMES)) == len(set(paths)):
                break
        supplied = cast(Auditor, self.experiment).supplied
        cells = {name: supplied(source) for name, source in zip(names, self.options.unlearned, strict=True)}
        return [self._entry([cell], method=name, role="method") for name, cell in cells.items()]

    def _entry(self, cells: list[ModelJobs], **described: Any) -> Entry:
        identity = Identity(
            suite=self.suite.name,
            suite_version=self.suite.version,
            scale="audit" if self.options.unlearned else self.scale,
            seeds=[cell.seed for cell in cells],
            settings=self.experiment.recorded_settings,
            notes=self.experiment.notes,
            **described,
        )
        identity.command = command_for(identity, self.options)
        return Entry(identity, cells, self.originals, self.retrains)


def _meaningless(flag: str, suite: Suite) -> UsageError:
    return UsageError(f"--{flag.replace('_', '-')} has no meaning in the suite {suite.name}. Leave it out.")


def _hardware(options: Options, place: Topology, is_light: bool) -> Hardware:
    import torch

    gpus = torch.cuda.device_count()
    accelerator = options.accelerator or ("cuda" if gpus and not is_light else "cpu")
    if accelerator == "cuda" and gpus < place.devices and not options.dry_run:
        raise UsageError(
            f"This node has {gpus} CUDA GPUs, and the run needs {place.devices}. "
            "Lower --devices, or add --accelerator cpu."
        )
    return Hardware(
        cast(Accelerator, accelerator),
        place.devices,
        place.num_nodes,
        cast(Strategy, options.strategy or Hardware.strategy),
        options.micro_batch_size,
        options.activation_checkpointing,
        options.checkpoint_seconds or Hardware.checkpoint_seconds,
    )


def _method_names(suite: Suite, options: Options) -> list[str]:
    """The controls may be named, and run whether they are or not."""
    available = list(registry.summaries(suite.family))
    files = [name for name in options.methods if registry.is_file(name)]
    for name in options.methods:
        require_known("method", name, [*available, "all", *_REFERENCES, *suite.controls, *files])
    if "all" in options.methods:
        return available + files
    asked = options.methods or (() if options.unlearned else suite.methods)
    return [name for name in asked if name in available + files]


def _sources_by_name(suite: Suite, sources: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for source in sources:
        name = registry.name_of(source, registry.load(suite.family, source))
        if registry.is_file(source):
            if name in (*found, *registry.summaries(suite.family), *RESERVED_NAMES):
                raise UsageError(f"{source} is called {name!r}, as another row is. Give its class another `name`.")
            source = "{}:{}".format(*registry.split_source(source))
        found[name] = source
    return found


def _own_searches(options: Options, methods: Mapping[str, Any]) -> dict[str, Search]:
    searches = read_searches(Path(options.tuning).expanduser()) if options.tuning else {}
    if options.tuning and not (searches.keys() & methods.keys()):
        raise UsageError(f"--tuning {options.tuning} holds {', '.join(searches)}, and none is being run. Add --method.")
    return searches


def _regimes(suite: Suite, options: Options) -> list[dict[str, str]]:
    for flag, values in options.regimes.items():
        if flag not in suite.regimes:
            raise _meaningless(flag, suite)
        for value in values:
            require_known(f"--{flag}", value, suite.regimes[flag].values)
    chosen = [options.regimes.get(flag, [choice.default]) for flag, choice in suite.regimes.items()]
    return [dict(zip(suite.regimes, values, strict=True)) for values in itertools.product(*chosen)]
