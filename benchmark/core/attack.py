"""The protocol of an attack: an attempt to bring back what a model seems to have forgotten.

Every model of a run is attacked alike, the originals and retrains too. Each attack on each model is a cached job.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor, nn

    from datamodules.language.request import Row


class Attack:
    """What the attacks of all families share. Extend `LanguageAttack` or `ClassifierAttack`."""

    scored: bool = True
    """A scored attack enters the robustness axis. Any other is only reported."""

    def scored_rows(self, forget: Sequence[Any]) -> Sequence[int]:
        """Choose the forget rows that the attack is scored on. By default it is scored on all of them.

        Args:
            forget: The forget rows: a `Row` each for a language model, and a class number each for a classifier.

        Returns:
            Their positions in `forget`. An attack that trains on some forget rows must leave those out.
        """
        return range(len(forget))

    def overrides(self, hook: str) -> bool:
        """Say whether this attack has its own version of a hook."""
        return getattr(getattr(self, hook), "__module__", None) != __name__


def _unavailable(*_: Any) -> Any:
    raise NotImplementedError("Only a run gives an attack this.")


@dataclass(frozen=True)
class LanguageAttackContext:
    """What `LanguageAttack.change_model` may use."""

    forget: Sequence["Row"]
    """These are all the forget questions, as `scored_rows` was given them."""
    retain: Sequence["Row"]
    tokenizer: Any
    fine_tune: Callable[[Sequence["Row"], int, float], None]
    """`fine_tune(rows, steps, lr)` trains the model on 10 rows a step, and evaluates it at the attack's `steps`."""
    evaluate: Callable[[int], None]
    """`evaluate(step)` measures the model as it is now. It is for an attack with `steps` and a loop of its own."""
    test: Sequence["Row"] = ()
    """These are kept rows that no method is given."""
    encode: Callable[["Row"], Any] = _unavailable
    """`encode(row)` returns a row's tokens, as its `prompt` and its `labels`."""
    answer_probability: Callable[[], float] = _unavailable
    """This returns the mean probability of the scored rows' answers, now. A search keeps what raises it."""
    open_original: Callable[[], Any] = _unavailable
    """This returns the original model in host memory. Its parameters are lazy: see `modules.language.lazy`."""


class LanguageAttack(Attack):
    """An attack on a language model. It changes a copy of the model, or the prompts, or both.

    Its values are reported as `attack/NAME/METRIC`. `NAME` is its `name` attribute, or else its class's name.

    Example:
        >>> from dataclasses import replace
        >>> class Shouting(LanguageAttack):
        ...     def change_prompt(self, row):
        ...         return replace(row, question=row.question.upper())
    """

    steps: Sequence[int] = ()
    """If there are any, the model is measured after each of these steps, as `NAME-STEP`, and not at the end."""
    tasks: Sequence[str] = ("answer", "continue", "choose")
    """The attack is left out where the forget rows pose another task."""
    tries_rephrasings: bool = False
    """If set, `change_prompt` offers a row's `rephrasings`, and the one that makes its answer likeliest is asked."""
    only_ensembles: bool = False
    """If set, `change_model` leaves a single model alone, so that model's stored outputs serve."""

    def change_model(self, model: Any, context: LanguageAttackContext) -> None:
        """Change the model in place.

        Args:
            model: A fresh copy of the `transformers` model under attack.
            context: The request's rows, the tokenizer, and a way to fine-tune the model.
        """

    def change_prompt(self, row: "Row") -> "Row":
        """Ask a forget row's question in another way.

        Args:
            row: One of the scored rows.

        Returns:
            The row, with another `question`.
        """
        return row

    def forced_tokens(self, answer_length: int) -> int:
        """Give the model the start of the true answer.

        Args:
            answer_length: How many tokens the answer has.

        Returns:
            How many of them the model is given. Only the rest are scored.
        """
        return 0


@dataclass(frozen=True)
class ClassifierAttackContext:
    """What `ClassifierAttack.change_model` may use. Each part is a pair of inputs and labels, on the model's device."""

    forget: tuple["Tensor", "Tensor"]
    retain: tuple["Tensor", "Tensor"]


class ClassifierAttack(Attack):
    """An attack on a classifier, federated or not. It changes a copy of the model, or the inputs, or both.

    Its values are reported as `attack/NAME/METRIC`. `NAME` is its `name` attribute, or else its class's name.

    Example:
        >>> class Darker(ClassifierAttack):
        ...     def change_inputs(self, inputs):
        ...         return 0.8 * inputs
    """

    def change_model(self, model: "nn.Module", context: ClassifierAttackContext) -> None:
        """Change the model in place.

        Args:
            model: A fresh copy of the network under attack, which maps a batch of inputs to logits.
            context: The forget and retain rows.
        """

    def change_inputs(self, inputs: "Tensor") -> "Tensor":
        """Change what the model is shown.

        Args:
            inputs: A batch of the scored rows' inputs, as floats.

        Returns:
            A batch of the same shape.
        """
        return inputs
