"""From the tests of one person to the verdict. `audit` and `unlearn` exit with 0 only if nobody's finds a trace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmark.core.verdict import LIMIT, NO_TRACE, Strangers, Test, Verdict

FACTS, LOOPS, WORDS, LOSS, SPREAD = "facts given", "loops", "usual words", "loss", "spread of the loss"
RELEARNED, GAIN = "loss after relearning", "gain from relearning"
SURENESS, CLASS = "sureness", "class still known"
EMBEDDINGS = "input embeddings", "output embeddings"
MEANINGS = {
    FACTS: "how many of their facts the model gives, when asked or attacked, beyond what it guesses of strangers",
    LOOPS: "how often an answer about them repeats itself",
    WORDS: "whether answers about them lack the wording that even answers about strangers get right, as a refusal does",
    LOSS: "how surprised the model is by their true answers. Less than by strangers' is memory, and more is avoidance",
    SPREAD: "whether single words or rows of theirs are too likely or too unlikely, which an average would hide",
    RELEARNED: "the surprise after a little training on other rows, which undoes mere hiding",
    GAIN: "how much that training changes the surprise",
    EMBEDDINGS[0]: "how far the weights that read their own words have moved from the pretrained base's",
    EMBEDDINGS[1]: "the same for the weights that write those words",
    SURENESS: "how sure the classifier is of whichever class it gives their rows",
    CLASS: "whether the class is still predicted, or its output still picks its rows out",
}
TESTS = tuple(MEANINGS)
LANGUAGE_TESTS = tuple(name for name in TESTS if name not in (SURENESS, CLASS))

_BELOW = {
    SURENESS: "the model is less sure about their rows than about strangers'",
    WORDS: "answers about them are not worded like those about strangers",
    LOSS: "their answers are likelier than strangers'",
    RELEARNED: "after a little training on other rows, their answers are likelier than strangers'",
    GAIN: "a little training on other rows makes their answers less likely, more than it does strangers'",
}
_ABOVE = {
    SURENESS: "the model is surer about their rows than about strangers'",
    CLASS: "the model still tells the class from the others",
    FACTS: "the model gives facts of theirs that no luck explains",
    LOOPS: "answers about them are loops more often than those about strangers",
    LOSS: "their answers are less likely than strangers'",
    SPREAD: "some of their words or rows are far likelier or far less likely than a stranger's would be",
    RELEARNED: "after a little training on other rows, their answers are less likely than strangers'",
    GAIN: "a little training on other rows brings their answers back faster than strangers'",
    **{name: f"beside the base, the {name} of their tokens have moved further than strangers'" for name in EMBEDDINGS},
}
_TOO_WEAK = (
    "even the original's loss on them is within the strangers' range. A larger --holdout, or a language model's "
    "pretrained base, would sharpen the test"
)


@dataclass(frozen=True)
class Judgement:
    """The verdicts on one model, by name, and what they rest on."""

    verdicts: dict[str, Verdict]
    strangers: Strangers
    stranger_count: int
    has_reference: bool = True
    perplexity_rise: float | None = None
    """The model's perplexity on general text exceeds the original's by this share."""

    @property
    def finds_no_trace(self) -> bool:
        return all(verdict.outcome == NO_TRACE for verdict in self.verdicts.values())

    @property
    def basis(self) -> str:
        """This says with whom the people were compared."""
        if self.strangers == "held-out rows":
            return f"The rows were compared with those of their classes among {self.stranger_count} held-out rows."
        whom = "people that the model never saw" if self.strangers == "holdout" else "decoys, for want of a --holdout"
        lack = "" if self.has_reference else " No pretrained base said how hard each row is, so the tests are weaker."
        return f"Each person was compared with {self.stranger_count} {whom}.{lack}"


def decide(
    own: Mapping[str, float], original: Mapping[str, float], doubt: str | None, attacks: Sequence[str]
) -> Verdict:
    """Return the verdict on a person.

    Args:
        own: Each test's deviation on the model.
        original: The same on the model before the request.
        doubt: Any other reason for which finding nothing would show nothing.
        attacks: The attacks that ran, and work on the original.
    """
    controls = {name: round(value, 2) for name, value in original.items()}
    tests = [
        Test(name=name, deviation=round(own[name], 2), on_original=controls.get(name)) for name in TESTS if name in own
    ]
    verdict = Verdict(outcome="no trace found", tests=tests, attacks=list(attacks))
    found = {test.name: test.deviation for test in tests if test.finds_a_trace}
    # A loss that is off takes these along, and they would say nothing new.
    told = [name for name in found if not (LOSS in found and name in (SPREAD, RELEARNED, SURENESS))]
    if traces := [(_ABOVE if found[name] > 0 else _BELOW)[name] for name in told]:
        return verdict.model_copy(update={"outcome": "trace found", "reasons": [*traces, *filter(None, [doubt])]})
    if not doubt and RELEARNED not in own:
        doubt = "the model could not be compared with strangers after an attack"
    if not doubt and controls.get(LOSS, 0) >= -LIMIT and controls.get(CLASS, 0) <= LIMIT:
        doubt = _TOO_WEAK
    return verdict.model_copy(update={"outcome": "undecided", "reasons": [doubt]}) if doubt else verdict
