"""The commands, and the flags that each takes."""

import argparse
from typing import Any, NoReturn

from benchmark.core.errors import UsageError, require_known, unknown
from benchmark.suites import SUITES
from modules.registry import FAMILIES

COMMANDS = {
    "run": "train the original and the retrains, run the methods, print the board (the default)",
    "list": "show the suites with their scales, methods, regimes and settings",
    "inspect": "show what a run's data looks like, and train nothing",
    "audit": "judge language models that were unlearned elsewhere",
    "export": "copy a language model out of the cache",
    "trace": "list the cached models that were trained on a row or a person",
    "cache": "list or prune the cache",
    "new-method": "write a working method file",
    "check": "run the contract tests on a method",
    "tune": "search each method's hyperparameters on a development request",
    "submit": "run the official protocol on a method, and write the files for a pull request",
    "verify": "check result files against the official protocol",
    "board": "build Markdown, CSV, LaTeX and a web page from result files",
    "compare": "give the paired differences of two results, or the rank correlation of two boards",
    "claims": "test the papers' claims",
}
REGIMES = {flag: choice for suite in reversed(SUITES.values()) for flag, choice in suite.regimes.items()}
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
_EPILOG = """
`COMMAND --help` shows a command's own flags.
exit status: 0 done; 1 a row diverged or failed, the request cannot be judged, or a check failed; 2 bad input
example: python -m benchmark --suite llm-entity --method gd npo --sampler cyclic melu"""

_FLAGS: dict[str, dict[str, Any]] = {
    "suite": {"help": ", ".join(SUITES)},
    "scale": {"help": "tiny (default: minutes on a laptop), small (real data and model) or paper (GPUs)"},
    "method": {"help": "methods to run, by name or as file.py:Class, or all; the controls always run", **_SEVERAL},
    **{
        flag: {"help": f"{choice.summary}: {', '.join(choice.values)}; several make a grid", **_SEVERAL}
        for flag, choice in REGIMES.items()
    },
    "seeds": {"metavar": "N", "help": "how many seeds (default: the scale's)"},
    "model": {"help": "the model to start from: a Hugging Face name or folder, or a built-in classifier"},
    "data": {"metavar": "PATH", "help": "a table, a folder or a hub name"},
    "forget": {"help": "the people whose rows are taken out of one table", **_SEVERAL},
    "original": {"help": "a language model's checkpoint or adapter that stands in for training the original"},
    "retrain": {"help": "checkpoints that stand in for its retrains", **_SEVERAL},
    "unlearned": {"help": "the checkpoints or adapters to judge", **_SEVERAL},
    "tuning": {"metavar": "FILE", "help": "a tuning.json, whose best values replace the methods' defaults"},
    "out": {"metavar": "FOLDER", "help": "where to write"},
    "set": {"metavar": "KEY=VALUE", "help": "change a setting or hyperparameter, as in npo.beta=0.5", **_SEVERAL},
    "config": {"metavar": "FILE", "help": "a YAML or JSON file of these flags; the command line outranks it"},
    "jobs": {"metavar": "N", "help": "models to train side by side (default: up to 4 tiny ones, else 1)"},
    "shard": {"metavar": "I/N", "help": "run only this part of the methods, beside others that share the cache"},
    "accelerator": {"help": "cpu or cuda (default: cuda if there is one, but cpu for tiny models)"},
    "devices": {"metavar": "N", "help": "processes on each node that share every model (default: 1)"},
    "num-nodes": {"metavar": "N", "help": "nodes, under torchrun or srun"},
    "strategy": {"help": "for language models on several processes: ddp (default) or fsdp"},
    "precision": {"help": "for language models: fp32 or bf16-mixed"},
    "quantize": {"metavar": "nf4", "help": "QLoRA: hold a pretrained language model in 4 bits, and train adapters"},
    "micro-batch-size": {"metavar": "N", "help": "rows of a language model's batch that a process takes at a time"},
    "activation-checkpointing": {"action": "store_const", "const": "true", "help": "recompute to save memory"},
    "checkpoint-seconds": {"metavar": "N", "help": "how often a training saves its progress (default: 600)"},
    "dry-run": {"action": "store_const", "const": True, "help": "check the input; show the plan and its memory"},
}
_OF_RUN = [flag for flag in _FLAGS if flag != "unlearned"]
_OF_METHODS = ("method", *REGIMES, "seeds", "tuning", "shard", "quantize")
_OF_HARDWARE = ("jobs", "accelerator")
_SHARED_FLAGS = {
    "run": _OF_RUN,
    "list": ["suite"],
    "inspect": ["suite", "scale", "model", "data", "forget", "original", "out", "set", "config"],
    "audit": [flag for flag in _FLAGS if flag not in _OF_METHODS],
    "export": ["out"],
    "new-method": ["out"],
    "tune": [flag for flag in _OF_RUN if flag not in ("dry-run", "shard", "tuning")],
    "submit": ["suite", "scale", "method", "data", "out", *_OF_HARDWARE],
    "verify": ["data", *_OF_HARDWARE],
    "board": ["out"],
    "claims": ["scale", "seeds", "data", "out", *_OF_HARDWARE],
}
_OWN_FLAGS: dict[str, dict[str, dict[str, Any]]] = {
    "export": {"--model": {"metavar": "RESULT", "help": "a file from a run's results, or a model's hash"}},
    "trace": {"sought": {"nargs": "+", "metavar": "ROW_OR_NAME", "help": "17, people.csv:12, a name, or client 3"}},
    "cache": {
        "action": {"nargs": "?", "default": "list", "help": "list (default), or prune: by itself, what is damaged"},
        "hashes": {"nargs": "*", "metavar": "HASH", "help": "prune these models, with their evaluations"},
        "--unused-days": {"metavar": "N", "type": int, "help": "prune what no run has used for so long; 0 is all"},
    },
    "new-method": {"name": {"metavar": "NAME"}, "--family": {"required": True, "help": ", ".join(FAMILIES)}},
    "check": {"source": {"metavar": "METHOD", "help": "file.py:Class, or the name of a method"}},
    "verify": {
        "paths": {"nargs": "+", "metavar": "PATH", "help": "result files, or folders of them"},
        "--rerun": {"action": "store_true", "help": "run each method again, its code included, and compare"},
    },
    "board": {"paths": {"nargs": "+", "metavar": "PATH", "help": "result files, or folders of them"}},
    "compare": {name: {"metavar": name.upper(), "help": "a result file, or a board's folder"} for name in "ab"},
    "claims": {"--claim": {"metavar": "NAME", "help": "test only these", **_SEVERAL}},
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See --help.")


def parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    """The command, and its flags by name."""
    has_command = bool(arguments) and not arguments[0].startswith("-")
    if has_command and arguments[0] in SUITES:
        raise UsageError(f"A suite needs its flag: --suite {arguments[0]}.")
    command = require_known("command", arguments[0], COMMANDS) if has_command else "run"
    flags, extra = _parser(command).parse_known_args(arguments[has_command:])
    if extra and (flag := extra[0].partition("=")[0]).startswith("-"):
        if flag.removeprefix("--") in _FLAGS:
            owner = "audit" if flag == "--unlearned" else "a run"
            raise UsageError(f"{flag} is for {owner}, not for {command}. Leave it out.")
        raise unknown("flag", flag, [f"--{name.replace('_', '-')}" for name in vars(flags)])
    if extra:
        raise UsageError(f"{extra[0]!r} follows no flag that takes it. A command comes first. See --help.")
    return command, vars(flags)


def _parser(command: str) -> argparse.ArgumentParser:
    listed = "commands:\n" + "".join(f"  {name:<12}{summary}\n" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog=f"python -m benchmark {command}",
        usage="python -m benchmark [COMMAND] --suite NAME [options]" if command == "run" else None,
        description=f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}.",
        epilog=listed + _EPILOG if command == "run" else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    for name, options in _OWN_FLAGS.get(command, {}).items():
        parser.add_argument(name, **options)
    for flag in _SHARED_FLAGS.get(command, ()):
        options = {"metavar": "NAME", **_FLAGS[flag]}
        parser.add_argument(f"--{flag}", **options)
    return parser
