"""From a run's config to the entries of its board."""

from rich.console import Console

from benchmark.config import RunConfig
from benchmark.engine.launch import Topology
from benchmark.harness.comparison import Comparison, requests_of
from benchmark.harness.entry import Entry, over_draws
from benchmark.harness.methods import Methods, load_callbacks, method_sources, regimes_of
from benchmark.harness.opening import task_of
from benchmark.harness.runner import Runner
from benchmark.suites.registry import find_suite


class Board:
    """A run that is ready to start. Making one checks every name, setting and row, and trains nothing.

    With `will_run`, any workers import their libraries while this process imports its own.
    """

    def __init__(
        self,
        config: RunConfig,
        console: Console | None = None,
        topology: Topology | None = None,
        will_run: bool = False,
    ) -> None:
        suite = find_suite(config.suite)
        self.regimes, sources = regimes_of(suite, config.regimes), method_sources(suite, config.method)
        self.task, scale = task_of(suite, config), suite.scale_named(config.scale)
        self.runner = Runner(suite, scale, self.task, config, console, topology, config.logger, config.shard)
        seeds = config.seeds or suite.scales[scale].seeds
        further, read_once = range(1, seeds if self.task.is_drawn else 1), self.task.context.read_once
        tasks = [self.task, *(task_of(suite, config, draw=draw, read_once=read_once) for draw in further)]
        read_once.clear()
        self.draws = [
            [Comparison(self.runner, own, seeds // len(tasks), part) for part, own in requests_of(task).items()]
            for task in tasks
        ]
        """Where each seed is another request, each has comparisons of its own."""
        self.comparisons = self.draws[0]
        if will_run:
            self.runner.start_workers_early(self.comparisons[0].originals[0].model)
        # Methods come last, since loading one may import torch, and the checks above should answer at once.
        callbacks = load_callbacks(config.callbacks)
        self.methods = Methods(
            suite, scale, sources, config.set, config.tuning, config.sweep, config.eval_every, callbacks
        )
        if names := ", ".join(callback.source for callback in callbacks):
            self.task.notes.append(f"The methods ran under callbacks, which may have changed them: {names}.")

    def entries(self) -> list[Entry]:
        """Return the controls and the methods of every request that the run scores, or this shard's share of them."""
        entries = list(map(over_draws, zip(*map(self._entries_of, self.draws), strict=True)))
        shard, shards = self.runner.shard or (1, 1)
        return entries[shard - 1 :: shards]

    def _entries_of(self, comparisons: list[Comparison]) -> list[Entry]:
        entries = []
        for comparison in comparisons:
            # The further controls would say the same at every stage.
            is_repeated = comparison.part and comparison.part.kind in ("newest", "earlier")
            entries += comparison.controls(() if is_repeated else self.runner.suite.controls)
            entries += self.methods.entries(comparison, self.regimes)
        return entries
