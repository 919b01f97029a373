"""The claims of the papers on FedQUIT, FedMemPrune and SATA, each in its paper's own measure."""

from collections.abc import Callable, Sequence
from statistics import fmean

from benchmark.suites.claims.claim import BySeed, Claim, Run, mean, minus
from leaderboards.comparing import by_seed
from leaderboards.schema import Result

_Measure = Callable[[Run], BySeed]
_Values = Callable[[Result], BySeed]

_CLIENT, _TASK_VECTOR = "federated-client", "federated-task-vector"
# Each paper's method comes first, and then its baselines.
_FEDQUIT = ("fedquit", "federaser", "pga", "mode", "fedau", "not", "fedosd")
_FEDMEMPRUNE = ("fedmemprune", "pga", "rapid", "fedrecovery", "fedau", "fedosd", "not")
_SATA = ("sata-ntk", "tfs", "ctt", "federaser")
_FEDQUIT_METRICS = ("forget/accuracy", "mia/song", "mia/yeom")
_TEST, _REQUESTER = "post_unlearn/test/accuracy", "post_unlearn/local_test/accuracy"
# Where a paper says "near" or "matches", it gives no margin. This one is ours.
_NEAR = 0.02


def _share_of_retrain(result: Result, cost: str) -> BySeed:
    """Return the cost of unlearning and recovery as a share of that of the request's retrains.

    A seed that never recovers is charged a whole retrain on top.
    """
    shares, recovered = {}, by_seed(result, "cost/rounds_to_recover")
    for run in result.evidence.runs:
        if run.measurement:
            whole = fmean(retrain.cost[cost] for retrain in result.evidence.retrains if retrain.draw == run.draw)
            spent = run.cost[f"unlearning_{cost}"] + run.cost[f"recovery_{cost}"]
            shares[run.seed] = spent / whole + (run.seed not in recovered)
    return shares


def _gap(result: Result, metric: str) -> BySeed:
    """Return how far the recovered model's metric lies above that of the request's ordinary retrains."""
    evidence, values = result.evidence, by_seed(result, f"recovered/{metric}")
    retrains = evidence.ordinary_retrains or evidence.retrains
    golds = [(run.draw, run.measurement.figures[metric]) for run in retrains if run.measurement]
    return {
        run.seed: values[run.seed] - fmean(gold or 0 for draw, gold in golds if draw == run.draw)
        for run in evidence.runs
        if run.seed in values
    }


def _distance(*metrics: str) -> _Values:
    """Return what gives a result's absolute gap to the retrains, as the mean over these metrics."""
    return lambda result: mean([{seed: abs(gap) for seed, gap in _gap(result, name).items()} for name in metrics])


def _within(share: float, method: str, cost: str, *settings: str) -> _Measure:
    """Return a measure of how far a method stays under this share of a retrain's cost."""

    def measure(run: Run) -> BySeed:
        [result] = run([method], *settings)
        return {seed: share - spent for seed, spent in _share_of_retrain(result, cost).items()}

    return measure


def _lowest(methods: Sequence[str], values: _Values, *settings: str, margin: float = 0) -> _Measure:
    """Return a measure of how far the first method's value lies below that of the best of the others, plus a margin.

    The best is the lowest on average, since the lowest of each seed would owe much to chance.
    """

    def measure(run: Run) -> BySeed:
        own, *rivals = map(values, run(methods, *settings))
        best: BySeed = min(filter(None, rivals), key=lambda rival: fmean(rival.values()), default={})
        return {seed: lead + margin for seed, lead in minus(best, own).items()}

    return measure


def _higher(first: str, second: str, metric: str) -> _Measure:
    """Return a measure of how far the first method's metric lies above the second's."""
    return lambda run: minus(*(by_seed(result, metric) for result in run((first, second))))


def _keeps_accuracy(method: str) -> _Measure:
    """Return a measure of how far a method's test accuracy, once it has recovered, is from falling short."""
    return lambda run: {seed: gap + _NEAR for seed, gap in _gap(run([method])[0], "test/accuracy").items()}


def _geometry(run: Run) -> BySeed:
    """Return FedQUIT's test accuracy after unlearning, minus that with the other classes' logits flattened."""
    kept, flattened = run(["fedquit"])[0], run(["fedquit"], "fedquit.geometry=flatten")[0]
    return minus(by_seed(kept, _TEST), by_seed(flattened, _TEST))


FEDERATED_CLAIMS = (
    Claim(
        "fedquit-gaps",
        _CLIENT,
        "Once recovered, FedQUIT forgets as well as the best of its six baselines",
        "Mean absolute gap in forget accuracy and both attacks; the best baseline's minus its own, plus 0.02",
        _lowest(_FEDQUIT, _distance(*_FEDQUIT_METRICS), margin=_NEAR),
    ),
    Claim(
        "fedquit-concurrent",
        _CLIENT,
        "It does so too when two clients leave at once",
        "The same, without PGA, which serves one client",
        _lowest(_FEDQUIT, _distance(*_FEDQUIT_METRICS), "request.targets=0,1", margin=_NEAR),
    ),
    *(
        Claim(
            f"fedquit-{cost}",
            _CLIENT,
            f"FedQUIT saves at least 15 times the {unit} of a retrain of 200 rounds",
            f"1/15 minus its share of those {unit}, until it has recovered",
            _within(1 / 15, "fedquit", cost, "training.rounds=200"),
        )
        for cost, unit in (("bytes", "bytes"), ("flops", "FLOPs"))
    ),
    Claim(
        "fedquit-geometry",
        _CLIENT,
        "FedQUIT needs the geometry of the other classes",
        "Test accuracy after unlearning, kept minus flattened",
        _geometry,
    ),
    Claim(
        "fedmemprune-gme",
        _CLIENT,
        "FedMemPrune is closest to a retrain on the most memorised rows",
        "Absolute gap in GME's top group once recovered, the best of its six baselines' minus its own",
        _lowest(_FEDMEMPRUNE, _distance("gme/95-100/accuracy")),
    ),
    Claim(
        "fedmemprune-accuracy",
        _CLIENT,
        "FedMemPrune's test accuracy comes near a retrain's",
        "Its test accuracy once recovered, minus the retrains', plus 0.02",
        _keeps_accuracy("fedmemprune"),
    ),
    Claim(
        "fedmemprune-fairness",
        _CLIENT,
        "FedMemPrune is the fairest to the remaining clients",
        "Unfairness in loss once recovered, the best baseline's minus its own",
        _lowest(_FEDMEMPRUNE, lambda result: by_seed(result, "recovered/fairness/loss")),
    ),
    Claim(
        "fedmemprune-time",
        _CLIENT,
        "FedMemPrune takes at most half a retrain's time",
        "1/2 minus its share of that time, until it has recovered",
        _within(0.5, "fedmemprune", "seconds"),
    ),
    Claim(
        "sata-requester",
        _TASK_VECTOR,
        "After one exchange, SATA-NTK is worse on the requester's test rows than TFS, CTT and FedEraser",
        "Accuracy on those rows after unlearning, the lowest baseline's minus its own",
        _lowest(_SATA, lambda result: by_seed(result, _REQUESTER)),
    ),
    Claim(
        "sata-linearised",
        _TASK_VECTOR,
        "Linearised training makes SATA forget more",
        "That accuracy, SATA minus SATA-NTK",
        _higher("sata", "sata-ntk", _REQUESTER),
    ),
    Claim(
        "safa-forgetting",
        _TASK_VECTOR,
        "SAFA forgets less than SATA",
        "That accuracy, SAFA-NTK minus SATA-NTK",
        _higher("safa-ntk", "sata-ntk", _REQUESTER),
    ),
    Claim(
        "safa-accuracy",
        _TASK_VECTOR,
        "SAFA keeps more test accuracy than SATA",
        "Test accuracy after unlearning, SAFA-NTK minus SATA-NTK",
        _higher("safa-ntk", "sata-ntk", _TEST),
    ),
    Claim(
        "sata-recovery",
        _TASK_VECTOR,
        "SATA-NTK's test accuracy returns to near a retrain's",
        "Its test accuracy once recovered, minus the ordinary retrains', plus 0.02",
        _keeps_accuracy("sata-ntk"),
    ),
)
