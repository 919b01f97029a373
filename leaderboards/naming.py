"""Find the catalogue's entry of a result's method, and the name under which readers know its entry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from leaderboards import catalogue
from leaderboards.catalogue import Entry
from leaderboards.schema import Result, label_of

OWN_MARK = " ‡"
OWN_NOTE = "‡ The unlearnbench project made this method, and also the benchmark."
_FAMILIES = ("language", "federated", "classifier")


def own_mark(result: Result) -> str:
    """Return what follows the entry's name in a table: a mark if this project made its method, and else nothing."""
    entries = (catalogue.methods()[family].get(result.method) for family in _FAMILIES)
    is_built_in = result.code and not result.source
    return OWN_MARK if is_built_in and any(entry and entry.own for entry in entries) else ""


@dataclass(frozen=True)
class SuiteFacts:
    """What a result file does not say of its suite."""

    families: tuple[str, ...] = ()
    """It runs the methods of these families."""
    summary: str = ""
    scales: Mapping[str, str] = field(default_factory=dict)
    """This has each scale's summary."""


@dataclass(frozen=True)
class Names:
    """Names results. In a suite that is not among `suites`, a name that two families have stays as it is."""

    suites: Mapping[str, SuiteFacts] = field(default_factory=dict)

    def suite_of(self, result: Result) -> SuiteFacts:
        return self.suites.get(result.suite, SuiteFacts())

    def group_of(self, result: Result) -> str | None:
        """Return the catalogue's group that has this entry's method. A user's method or checkpoint is in none."""
        is_built_in = result.code and not result.source
        families = self.suite_of(result).families or _FAMILIES
        groups = ("control",) if result.role == "control" else families if is_built_in else ()
        found = [group for group in groups if result.method in catalogue.methods().get(group, {})]
        return found[0] if len(found) == 1 else None

    def entry_of(self, result: Result) -> Entry | None:
        group = self.group_of(result)
        return catalogue.methods()[group][result.method] if group else None

    def name_of(self, result: Result, board: Sequence[Result]) -> str:
        """Return the method's proper name, with the regime only where the board has several."""
        entry = self.entry_of(result)
        has_several = len({tuple(other.regime.values()) for other in board if other.regime}) > 1
        return label_of(
            entry.name if entry else result.method, result.regime if has_several else {}, result.shown_values
        )
