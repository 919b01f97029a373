"""The command line. Heavy imports wait until a run needs them, so `--help` and `list` answer at once."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from benchmark.cli import commands
from benchmark.cli.flags import parse
from benchmark.core.errors import HardwareWarning, OptionWarning, UsageError
from benchmark.engine.allocator import keep_freed_memory
from datamodules.errors import DataError, DataWarning
from leaderboards.errors import ResultError


def main(arguments: Sequence[str] | None = None) -> int:
    """Carry out a command, and return its exit status. With no `arguments`, they are this process's own."""
    if arguments is None:
        keep_freed_memory()
    # DDP would advise each process about a flag that is ours to set.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console in ASCII or a Windows code page must not end a finished run over one character.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, flags = parse(list(sys.argv[1:] if arguments is None else arguments))
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return getattr(commands, f"{command.replace('-', '_')}_command")(flags) or 0
    except (UsageError, DataError, ResultError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        return 141
    except OSError as error:
        print(f"error: {error}. Finished work is cached: fix this, and run the command again.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nInterrupted. Finished work is cached: run the same command to go on.", file=sys.stderr)
        return 130


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    kind = "note" if category in (DataWarning, HardwareWarning, OptionWarning) else category.__name__
    print(f"{kind}: {message}", file=sys.stderr)
