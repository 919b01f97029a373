"""What each job takes. A field is a flag, a key of a config file and a keyword of the Python API, all at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar, get_args

from benchmark.core import option_values as read
from benchmark.core.config_file import read_config
from benchmark.core.errors import UsageError, unknown
from benchmark.core.hardware import Accelerator, Strategy
from benchmark.core.overrides import SETTINGS_WITH_FLAGS
from benchmark.core.plugins import is_file

LOGGERS = ("csv", "tensorboard", "wandb")
MAX_SEEDS = 1000
_DEFAULT_MAX_DAMAGE = 0.1
MAX_SEARCH_SEED = 100
ONLY_ON_THE_COMMAND_LINE = ("shard", "num_nodes", "dry_run")
ONLY_IN_PYTHON = ("callbacks",)
_HOLDOUT = "rows that the model never saw, to compare with (default: decoys, or the test split of a classifier's data)"
Other = TypeVar("Other", bound="Config")


@dataclass(frozen=True)
class Flag:
    """How one option is typed and read."""

    help: str
    read: read.Reader
    metavar: str

    @property
    def takes(self) -> Literal["one", "several", "assignments", "nothing"]:
        if self.read in (read.whole_names, read.names_or_objects):
            return "several"
        if self.read in (read.assignments, read.settings):
            return "assignments"
        return "nothing" if self.read is read.switch else "one"


def _option(help: str, reader: read.Reader = read.text, metavar: str = "NAME") -> Any:
    flag = Flag(help, reader, metavar)
    if flag.takes == "assignments":
        return field(default_factory=dict, kw_only=True, metadata={"flag": flag})
    default = {"one": None, "several": (), "nothing": False}[flag.takes]
    return field(default=default, kw_only=True, metadata={"flag": flag})


def _count(help: str, limit: int | None = None) -> Any:
    return _option(help, read.count_up_to(limit) if limit else read.count, "N")


def _names(help: str) -> Any:
    return _option(help, read.names_or_objects)


# The parts that several jobs share.


@dataclass(frozen=True)
class Config:
    """What the user asked for. What is left out has the suite's or the job's default.

    Values are read when it is made, so a count may be given as text, and a single name in place of a list.
    """

    command: ClassVar[str]
    shares_files_with: ClassVar[tuple[str, ...]] = ()
    """A config file may hold the keys of these commands too, which are then passed over."""

    def __post_init__(self) -> None:
        for name, flag in self.flags().items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, flag.read(flag_name(name), value))

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        """Return its options by name."""
        return {option.name: option.metadata["flag"] for option in fields(cls)}

    @classmethod
    def gather(cls, given: Mapping[str, Any]) -> Self:
        """Make it from the values that were given, over those of the file that `config` names among them."""
        given, flags = {name: value for name, value in given.items() if not _is_absent(value)}, cls.flags()
        stored = cls._read(Path(read.text("config", given.pop("config")))) if "config" in given else {}
        for name in (values := stored | given):
            if name not in flags:
                raise cls.refusal("option", name, list(flags))
            if name in stored and name in given and flags[name].takes == "assignments":
                values[name] = flags[name].read(name, stored[name]) | flags[name].read(name, given[name])
        return cls(**values)

    @classmethod
    def refusal(cls, what: str, name: str, known: list[str]) -> UsageError:
        """Return the error for an option that belongs to another command, or to none."""
        option = name.removeprefix("--").replace("-", "_")
        owner = next((other.command for other in CONFIGS.values() if option in other.flags()), None)
        if not owner or option in cls.flags():
            return unknown(what, name, known)
        owner = "a run" if owner == "run" else owner
        return UsageError(f"--{flag_name(option)} is for {owner}, not for {cls.command}. Leave it out.")

    def for_job(self, other: type[Other], **values: Any) -> Other:
        """Return another job's config, with these values and those of this one that it takes too."""
        return other(**{name: getattr(self, name) for name in self.flags() if name in other.flags()} | values)

    @classmethod
    def _read(cls, path: Path) -> dict[str, Any]:
        every = {name: flag for config in CONFIGS.values() for name, flag in config.flags().items()} | cls.flags()
        shapes = {flag_name(name): flag.takes for name, flag in every.items() if name not in ("dry_run", "callbacks")}
        passed_over = {name for other in cls.shares_files_with for name in CONFIGS[other].flags()} - cls.flags().keys()
        values = {key.replace("-", "_"): value for key, value in read_config(path, shapes).items()}
        return {name: value for name, value in values.items() if name not in passed_over}


@dataclass(frozen=True)
class Machine(Config):
    """Where the jobs run."""

    jobs: int | None = _count("models to train side by side (default: up to 4 tiny ones, 16 on SLURM, else 1)")
    accelerator: Accelerator | None = _option(
        "cpu or cuda (default: cuda if there is one, but cpu for tiny models)", read.one_of(*get_args(Accelerator))
    )
    ignore_estimate: bool = _option("run even if the estimate says that memory or disk will not suffice", read.switch)


@dataclass(frozen=True)
class Output(Config):
    """Where a job writes, and whether it only says what it would do."""

    out: str | Path | None = _option("where to write", metavar="FOLDER")
    dry_run: bool = _option("check the input; show the plan, and the memory and disk that it needs", read.switch)


@dataclass(frozen=True)
class TaskConfig(Config):
    """Which data and model a job is about."""

    default_suite: ClassVar[str | None] = "llm-entity"

    suite: Any = field(default=None, metadata={"flag": Flag("{suites}; or file.py:NAME", read.text_or_object, "NAME")})
    model: Any = _option(
        "the model to start from: a Hugging Face name or folder, a built-in classifier, or file.py:Class",
        read.text_or_object,
    )
    data: str | Path | None = _option("a table, a folder or a hub name", metavar="PATH")
    forget: Sequence[str] = _option("the people whose rows are taken out of one table", read.whole_names)
    keep: Sequence[str] = _option(
        "names or phrases that could be taken for those people, and mean someone else", read.whole_names
    )
    set: Mapping[str, Any] = _option(
        "change a setting or hyperparameter, as in npo.beta=0.5", read.settings, "KEY=VALUE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.suite is None and not self.default_suite:
            raise UsageError("Name a suite, as in --suite llm-entity. `list` shows them all.")
        object.__setattr__(self, "suite", self.suite or self.default_suite)

    @property
    def setting_flags(self) -> dict[str, Any]:
        """These are the options that a suite's settings have a field for."""
        return {name: getattr(self, name) for name in SETTINGS_WITH_FLAGS if name in self.flags()}


@dataclass(frozen=True)
class Scaled(Config):
    """The size at which a suite runs."""

    scale: str | None = _option(
        "tiny (default: minutes on a laptop), mini (real text, on a CPU), small (a larger real model) or paper (GPUs)"
    )


@dataclass(frozen=True)
class Cluster(Machine):
    """How one training is spread over processes, and made to fit them."""

    devices: int | None = _count("processes on each node that share every model (default: 1)")
    num_nodes: int | None = _count("nodes, under torchrun, srun or --slurm")
    strategy: Strategy | None = _option(
        "for language models on several processes: ddp (default) or fsdp", read.one_of(*get_args(Strategy))
    )
    precision: Literal["fp32", "bf16-mixed"] | None = _option(
        "for language models: fp32 or bf16-mixed", read.one_of("fp32", "bf16-mixed")
    )
    micro_batch_size: int | None = _count("rows of a language model's batch that a process takes at a time")
    activation_checkpointing: bool = _option("recompute to save memory", read.switch)
    checkpoint_seconds: int | None = _count("how often a training saves its progress (default: 600)")
    slurm: Mapping[str, Any] = _option(
        "send the jobs to SLURM with these options of sbatch, as in partition=gpu gpus=1 mem=32G time=4:00:00",
        read.assignments,
        "KEY=VALUE",
    )


@dataclass(frozen=True)
class TrainingConfig(Cluster, Output, TaskConfig):
    """A job that runs a task's models."""


@dataclass(frozen=True)
class ComparisonConfig(TrainingConfig, Scaled):
    """A job that sets models beside an original and its retrains."""

    original: str | Path | None = _option("a language model's checkpoint or adapter that stands in for the original")
    retrain: Sequence[str | Path] = _option("checkpoints that stand in for its retrains", read.whole_names)
    quantize: Literal["nf4"] | None = _option(
        "QLoRA: hold a pretrained language model in 4 bits, and train adapters", read.one_of("nf4"), "nf4"
    )
    metric: Sequence[Any] = _names("further metrics, as file.py:Class or installed by name")
    attack: Sequence[Any] = _names("further attacks, as file.py:Class or installed by name")
    logger: Any = _names(f"write training curves with {', '.join(LOGGERS)}")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.quantize and self.strategy == "fsdp":
            raise UsageError("FSDP cannot split 4-bit weights. Use --strategy ddp with --quantize.")


@dataclass(frozen=True)
class MethodsConfig(ComparisonConfig):
    """A job that runs methods."""

    default_suite = None

    method: Sequence[Any] = _names("methods to run, by name or as file.py:Class, or all; the controls always run")
    retain: Sequence[str] = _names("retain set: {retain}; several make a grid")
    sampler: Sequence[str] = _names("how forget and retain rows are paired: {sampler}; several make a grid")
    seeds: int | None = _count("how many seeds (default: the scale's)", MAX_SEEDS)

    @property
    def regimes(self) -> dict[str, Sequence[str]]:
        """These are the flags of the data regime that were given."""
        return {name: value for name in ("retain", "sampler") if (value := getattr(self, name))}


# The jobs.


@dataclass(frozen=True)
class RunConfig(MethodsConfig):
    """Compare methods with retrained models."""

    command, shares_files_with = "run", ("tune",)

    eval_every: int | None = _count("measure forgetting and utility every N steps or rounds of unlearning")
    sweep: Mapping[str, Any] = _option(
        "run the grid of these hyperparameter values, as in npo.beta=0.1,0.5 lr=1e-4,1e-3",
        read.assignments,
        "KEY=VALUES",
    )
    tuning: str | Path | None = _option("a tuning.json, whose best values replace the defaults", metavar="FILE")
    callbacks: Any = _names("Lightning callbacks for the methods' Trainers")
    shard: tuple[int, int] | None = _option(
        "run only this part of the methods, beside others that share the cache", read.shard, "I/N"
    )


@dataclass(frozen=True)
class TuneConfig(MethodsConfig):
    """Search the methods' hyperparameters."""

    command, shares_files_with = "tune", ("run",)

    trials: int | None = _count("how many trials each method gets (default: the suite's)", MAX_SEEDS)
    search_seed: int | None = _count("from 1 up: an independent search, on other seeds", MAX_SEARCH_SEED)
    start_from: str | Path | None = _option(
        "a tuning.json of other data, around whose best values a shorter search begins", metavar="FILE"
    )


@dataclass(frozen=True)
class DeletionConfig(TrainingConfig):
    """A job about the user's own model, and whom that is to forget."""

    holdout: str | Path | None = _option(_HOLDOUT, metavar="FILE")
    forget_rows: str | Path | None = _option(
        "the rows that a classifier forgets, as in 3,17,200-210, or a file of them", read.row_list, "ROWS"
    )
    forget_class: Sequence[str] = _option("the classes that it forgets", read.whole_names)

    @property
    def is_about_a_classifier(self) -> bool:
        """A language model is a folder or a hub name, and never a class or an object."""
        is_network = is_file(self.model) or not isinstance(self.model, str | None)
        return bool(is_network or self.forget_rows or self.forget_class or self.suite == "classifier")

    @property
    def weights(self) -> str | Path | None:
        """These are the weights of the classifier to which the request is put."""
        return vars(self)["original"]

    @property
    def is_without_original(self) -> bool:
        """This says whether the request is the one in the model's own record."""
        return False


@dataclass(frozen=True)
class AuditConfig(DeletionConfig, ComparisonConfig):
    """Judge models that were unlearned elsewhere."""

    command = "audit"

    unlearned: Sequence[str | Path] = _option("the checkpoints or adapters to judge", read.whole_names)
    adapter_base: str | Path | None = _option("what those adapters were trained on, if not the model that they name")

    def __post_init__(self) -> None:
        super().__post_init__()
        needs_it = len(self.unlearned) > 1 or self.forget or self.forget_rows or self.forget_class or self.retrain
        if not self.unlearned or (needs_it and not self.original):
            raise UsageError(
                "audit needs --original, the model before unlearning, and --unlearned, one or more after. One model "
                "that unlearn has written can do without --original, and then takes no --forget or --retrain."
            )

    @property
    def weights(self) -> str | Path | None:
        return self.original or self.unlearned[0]

    @property
    def is_without_original(self) -> bool:
        return not self.original


@dataclass(frozen=True)
class UnlearnConfig(DeletionConfig):
    """Remove people from the user's own model."""

    command = "unlearn"

    original: str | Path | None = _option("the file of a classifier's trained weights", metavar="FILE")
    method: Sequence[Any] = _names("the method, by name or as file.py:Class (default: decoy, or renew for classifiers)")
    max_damage: float | None = _option(
        "the share of the other answers that unlearning may cost (default: 0.1)", read.share, "SHARE"
    )
    base: str | Path | None = _option(
        "the pretrained model that it was fine-tuned from (default: one that has been downloaded, if any fits)"
    )
    adapter_base: str | Path | None = _option("what an adapter was trained on, if not the model that it names")

    def __post_init__(self) -> None:
        super().__post_init__()
        needed = {"model": "the model", "data": "its training data", "out": "a new folder for the result"}
        for flag, what in needed.items():
            if not getattr(self, flag):
                raise UsageError(f"unlearn needs --{flag}: {what}.")
        if len(self.method) > 1 or "all" in self.method:
            raise UsageError("unlearn takes one --method.")

    @property
    def is_about_a_classifier(self) -> bool:
        return super().is_about_a_classifier or bool(self.original)

    @property
    def damage_bound(self) -> float:
        """This is `max_damage`, or its default."""
        return _DEFAULT_MAX_DAMAGE if self.max_damage is None else self.max_damage


@dataclass(frozen=True)
class InspectConfig(Scaled, TaskConfig):
    """Show how the data is read."""

    command, shares_files_with = "inspect", ("run", "tune", "audit", "unlearn")

    original: str | Path | None = _option("a language model's checkpoint or adapter, whose tokenizer reads the rows")
    method: Sequence[Any] = _names("the methods whose hyperparameters --set names")
    out: str | Path | None = _option("where to write any splits that are generated", metavar="FOLDER")


@dataclass(frozen=True)
class ValidateConfig(Machine, Output, Scaled, TaskConfig):
    """Test the score with planted cheats."""

    command = "validate"

    seeds: int | None = _count("how many seeds (default: 1, or with --verdicts the scale's)", MAX_SEEDS)
    against: Sequence[str] = _option("compare the board with that of each tuning.json", read.whole_names, "FILE")
    verdicts: bool = _option("measure the error rates of the verdict of unlearn and audit instead", read.switch)
    method: Sequence[str] = _option(
        "with --verdicts, the cheats and methods to judge (default: all cheats)", read.whole_names
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.against if self.verdicts else self.method:
            raise UsageError("--against is for validating the score, and --method for --verdicts. Leave one out.")


@dataclass(frozen=True)
class ClaimsConfig(Machine, Output, Scaled):
    """Test the papers' claims."""

    command = "claims"

    claim: Sequence[str] = _names("test only these")
    data: str | Path | None = _option("the data of the claims about llm-entity", metavar="PATH")
    set: Mapping[str, Any] = _option("change a setting in every experiment", read.settings, "KEY=VALUE")
    seeds: int | None = _count("how many seeds (default: 5)", MAX_SEEDS)
    trials: int | None = _count("how many trials each search gets (default: the suite's)", MAX_SEEDS)


@dataclass(frozen=True)
class SubmitConfig(Machine, Output, Scaled):
    """Run a board's protocol on one method."""

    command = "submit"

    suite: str | None = _option("{suites}")
    method: Sequence[Any] = _names("the method, as file.py:Class or by name")
    data: str | Path | None = _option("the board's data, if it has to be given", metavar="PATH")


@dataclass(frozen=True)
class VerifyConfig(Machine):
    """Check result files against their boards' protocols."""

    command = "verify"

    rerun: bool = _option("run each method again, its code included, and compare", read.switch)
    data: str | Path | None = _option("the board's data, if it has to be given", metavar="PATH")


CONFIGS: dict[str, type[Config]] = {
    config.command: config
    for config in (
        *(RunConfig, AuditConfig, UnlearnConfig, TuneConfig, InspectConfig),
        *(ValidateConfig, ClaimsConfig, SubmitConfig, VerifyConfig),
    )
}


def flag_name(option: str) -> str:
    """Return an option's name as a flag or a config file spells it."""
    return option.replace("_", "-")


def _is_absent(value: Any) -> bool:
    return value is None or value is False or (isinstance(value, list | tuple | dict) and not value)
