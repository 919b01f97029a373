"""The claims about language models: those of the MELU study, and that relearning brings knowledge back."""

from collections.abc import Callable, Sequence
from typing import Any

from benchmark.suites.claims.claim import BySeed, Claim, Run, mean, minus
from leaderboards.comparing import by_seed

_MELU_METHODS = ("gd", "dpo", "npo")
_FE, _MU_T = "forget/forget_efficacy", "test/model_utility"


def _entity(run: Run, metric: str, methods: Sequence[str] = _MELU_METHODS, *settings: str, **regime: Any) -> BySeed:
    """Tune and run the methods without attacks, and return each seed's metric value, averaged over them."""
    # The board's values were searched under one regime, and would favour it.
    # Of WPU's requests, only the paper's own has direct neighbours.
    results = run(methods, "attacks=false", "draws=false", *settings, search=True, **regime)
    return mean([by_seed(result, metric) for result in results])


def _one_to_one(budget: str) -> Callable[[Run], BySeed]:
    """Return a measure of forget efficacy under cyclic sampling, minus that under one-to-one with this budget."""
    # On the full retain set, `cyclic` takes the same number of steps under either budget.
    return lambda run: minus(
        _entity(run, _FE, sampler="cyclic"),
        _entity(run, _FE, _MELU_METHODS, f"unlearning.budget={budget}", sampler="one-to-one"),
    )


def _full_against_direct(run: Run) -> BySeed:
    """Return model utility with the full retain set, minus that with the direct neighbours."""
    return minus(*(_entity(run, _MU_T, sampler="cyclic", retain=name) for name in ("full", "direct")))


def _relearning(run: Run) -> BySeed:
    """Return the ROUGE-L that the methods regain by relearning, beyond what the retrain gains from the same attack."""
    gains = []
    for result in run(("ga", *_MELU_METHODS, "retrain")):
        gains.append(minus(*(by_seed(result, f"attack/partial-{step}/rouge_l") for step in (50, 0))))
    return minus(mean(gains[:-1]), gains[-1])


LANGUAGE_CLAIMS = (
    Claim(
        "one-to-one-epochs",
        "llm-entity",
        "One-to-one sampling under-forgets, at equal epochs",
        "FE, cyclic minus one-to-one; mean of GD, DPO and NPO",
        _one_to_one("equal_epochs"),
    ),
    Claim("one-to-one-steps", "llm-entity", "It does so at equal steps too", "The same", _one_to_one("equal_steps")),
    Claim(
        "melu",
        "llm-entity",
        "MELU beats cyclic sampling",
        "FE of DPO, MELU minus cyclic",
        lambda run: minus(*(_entity(run, _FE, ["dpo"], sampler=name) for name in ("melu", "cyclic"))),
    ),
    Claim(
        "diverse-retain",
        "llm-entity",
        "A diverse retain set beats direct neighbours alone",
        "MU-T, full minus direct; mean of GD, DPO and NPO",
        _full_against_direct,
    ),
    Claim(
        "relearning",
        "llm-entity",
        "Relearning brings back what approximate methods removed",
        "ROUGE-L gained in 50 steps on other forgotten people, beyond a retrain's gain; mean of GA, GD, DPO and NPO",
        _relearning,
    ),
)
