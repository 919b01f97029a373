"""The command line: its parser, and thin commands that call the Python API."""

from benchmark.cli.entry import main

__all__ = ["main"]
