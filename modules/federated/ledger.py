"""What a phase has cost so far."""

from collections.abc import Mapping


class Ledger(dict[str, float]):
    """Running totals by name: `bytes`, `flops`, `rounds`, `seconds`, and so on. One never charged is 0."""

    def __missing__(self, name: str) -> float:
        return 0

    def add(self, *others: Mapping[str, float], **amounts: float) -> None:
        for entries in (*others, amounts):
            for name, amount in entries.items():
                self[name] += amount
