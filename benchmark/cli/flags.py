"""The commands and their parsers. The flags of a job are the fields of its config."""

import argparse
from typing import Any, NoReturn

from benchmark.config import CONFIGS, ONLY_IN_PYTHON, Cluster, Flag, flag_name
from benchmark.core.errors import UsageError, require_known, unknown
from benchmark.suites import SUITES
from modules.registry import FAMILIES

COMMAND_GROUPS = {
    "commands": {
        "run": "compare unlearning methods with a retrained model, and print the board (the default)",
        "unlearn": "remove people from your own language model or classifier, with a verdict and a record",
        "audit": "judge models that were unlearned elsewhere",
        "inspect": "show what your data looks like to a run, and train nothing",
        "list": "show the suites with their scales, methods, regimes and settings",
        "tune": "search each method's hyperparameters on a development request",
        "new-method": "write a working method file",
        "doctor": "report versions, devices, memory and disk, and check that runs work on each device",
    },
    "to publish a method": {
        "check": "run the contract tests on a method",
        "submit": "run the official protocol on a method, and write the files for a pull request",
        "verify": "check result files against the official protocol",
    },
    "to use results": {
        "board": "build Markdown, CSV, LaTeX and a web site from result files",
        "compare": "give the paired differences of two results, or the rank correlation of two boards",
        "cite": "print the BibTeX of methods, metrics, attacks or data sets",
    },
    "to manage cached models": {
        "export": "write a language model of the cache as a Hugging Face folder",
        "trace": "list the cached models that were trained on a row or a person",
        "cache": "list or prune the cache",
        "erase": "delete what the cache and our folders hold of the people whom a model has forgotten",
    },
    "to test the benchmark": {
        "claims": "test the papers' claims",
        "validate": "test the score with planted cheats, each metric's faithfulness, and the boards' agreement",
    },
}
COMMANDS = {name: summary for group in COMMAND_GROUPS.values() for name, summary in group.items()}
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
_OVERVIEW = """usage: python -m benchmark [COMMAND] [options]

examples:
  python -m benchmark --suite llm-entity
  python -m benchmark unlearn --model my-model --data people.csv --forget "Mara Tamafen" --out clean-model

{commands}
`COMMAND --help` shows a command's flags, and `run --help` those of a run.
exit status: 0 done; 1 a method diverged or failed, a check failed, or a person is not gone; 2 bad input
"""

_OUT: dict[str, Any] = {"--out": {"metavar": "FOLDER", "help": "where to write"}}
_PATHS = {"paths": {"nargs": "+", "metavar": "PATH", "help": "result files, or folders of them"}}
_OWN_FLAGS: dict[str, dict[str, dict[str, Any]]] = {
    "list": {"--suite": {"metavar": "NAME", "help": "show only this one, which may be file.py:NAME"}},
    "export": {"--model": {"metavar": "RESULT", "help": "a file from a run's results, or a model's hash"}} | _OUT,
    "erase": {
        "model": {"metavar": "MODEL", "help": "the model that unlearn has written"},
        "--dry-run": {"action": "store_true", "help": "only list what would be deleted"},
    },
    "trace": {"sought": {"nargs": "+", "metavar": "ROW_OR_NAME", "help": "17, people.csv:12, a name, or client 3"}},
    "cache": {
        "action": {"nargs": "?", "default": "list", "help": "list (default), or prune: by itself, what is damaged"},
        "hashes": {"nargs": "*", "metavar": "HASH", "help": "prune these models, with their evaluations"},
        "--unused-days": {"metavar": "N", "type": int, "help": "prune what no run has used for so long; 0 is all"},
    },
    "new-method": {"name": {"metavar": "NAME"}, "--family": {"required": True, "help": ", ".join(FAMILIES)}, **_OUT},
    "check": {"source": {"metavar": "METHOD", "help": "file.py:Class, or the name of a method"}},
    "verify": _PATHS,
    "board": _PATHS | _OUT | {"--repository": {"metavar": "URL", "help": "where the site's readers submit methods"}},
    "cite": {"names": {"nargs": "+", "metavar": "NAME", "help": "such as npo, tofu, RougeL or unlearnbench"}},
    "compare": {name: {"metavar": name.upper(), "help": "a result file, or a board's folder"} for name in "ab"},
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    """Return the command, and its flags by name."""
    if arguments in (["-h"], ["--help"]):
        print(_overview(), end="")
        raise SystemExit(0)
    has_command = bool(arguments) and not arguments[0].startswith("-")
    if has_command and arguments[0] in SUITES:
        raise UsageError(f"A suite needs its flag: --suite {arguments[0]}.")
    command = require_known("command", arguments[0], COMMANDS) if has_command else "run"
    flags, extra = _parser(command).parse_known_args(arguments[1:] if has_command else arguments)
    if extra and (flag := extra[0].partition("=")[0]).startswith("-"):
        known = [f"--{flag_name(name)}" for name in vars(flags)]
        raise (CONFIGS[command].refusal if command in CONFIGS else unknown)("flag", flag, known)
    if extra:
        raise UsageError(f"{extra[0]!r} follows no flag that takes it. A command comes first. See --help.")
    return command, vars(flags)


def _overview() -> str:
    groups = (
        f"{heading}:\n" + "".join(f"  {name:<12}{summary}\n" for name, summary in group.items())
        for heading, group in COMMAND_GROUPS.items()
    )
    return _OVERVIEW.format(commands="\n".join(groups))


def _parser(command: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog=f"python -m benchmark {command}",
        usage="python -m benchmark [run] --suite NAME [options]" if command == "run" else None,
        description=f"{COMMANDS[command][0].upper()}{COMMANDS[command][1:]}.",
        allow_abbrev=False,
    )
    for name, arguments in _OWN_FLAGS.get(command, {}).items():
        parser.add_argument(name, **arguments)
    if command in CONFIGS:
        for name, flag in _in_order_of_need(CONFIGS[command].flags()):
            parser.add_argument(f"--{flag_name(name)}", **_argument(flag))
        about = "a YAML or JSON file of these flags; the command line outranks it"
        parser.add_argument("--config", metavar="FILE", help=about)
    return parser


def _in_order_of_need(flags: dict[str, Flag]) -> list[tuple[str, Flag]]:
    """Put the flags that describe the machine last."""
    machine = Cluster.flags()
    return sorted(
        (item for item in flags.items() if item[0] not in ONLY_IN_PYTHON), key=lambda item: item[0] in machine
    )


def _argument(flag: Flag) -> dict[str, Any]:
    """Return what argparse needs to know of an option."""
    regimes = {name: ", ".join(regime.values) for name, regime in SUITES["llm-entity"].regimes.items()}
    argument = {"help": flag.help.format(suites=", ".join(SUITES), **regimes)}
    if flag.takes == "nothing":
        return argument | {"action": "store_true"}
    return argument | {"metavar": flag.metavar} | ({} if flag.takes == "one" else _SEVERAL)
