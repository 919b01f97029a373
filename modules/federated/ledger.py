"""A ledger records what a phase has cost so far."""

from collections.abc import Mapping


class Ledger(dict[str, float]):
    """Keeps running totals by name, such as `bytes`, `flops`, `rounds` and `seconds`. A missing name reads as 0."""

    def __missing__(self, name: str) -> float:
        return 0

    def add(self, *others: Mapping[str, float], **amounts: float) -> None:
        """Add the totals of other ledgers, and any amounts that are given by name."""
        for entries in (*others, amounts):
            for name, amount in entries.items():
                self[name] += amount
