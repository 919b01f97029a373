"""Find out how the user's model was trained to be asked, and in which other ways it gives the same facts."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from benchmark.core.errors import UsageError
from benchmark.jobs.removal.own_model import OwnModel, asking_only
from benchmark.jobs.removal.rewording import (
    about_a_stranger,
    details_of_prompts,
    other_beginnings,
    other_questions,
    sentence_ends,
)
from benchmark.tasks.language.evaluation.rules import EARLIER, REWORDED
from benchmark.tasks.language.facts import Facts
from benchmark.tasks.language.settings import EntitySettings
from benchmark.tasks.record import record_of
from benchmark.verdicts.premises import is_given
from datamodules.language.prompt_formats import CHAT, COMMON_FORMATS, JOINED, TRANSCRIPT, as_typed, tokenisations
from datamodules.language.request import EvalSet, Request, Row, content_hash

_ROWS_TO_CHOOSE_BY = {"kept": 6, "forget": 3}
_ROWS_TO_CONFIRM = 40
_CLEARLY_LOWER = 0.9
_MOST_ANSWERS, _NEARLY_ALL_TOKENS = 0.75, 0.97
_OTHER_FORMATS = 4
_MOST_REWORDED = 400
_LONGEST_OPENING, _OPENING_STEP = 16_000, 500
_UNREAD_CHARACTERS = 400
_AS_READ = ""


def as_trained(model: OwnModel, request: Request) -> tuple[Request, str | None]:
    """Return the request as a verdict asks it, and the prompt format. Rows that came with a format have None.

    The request gains three evaluation sets: the facts, the other ways of asking under which the model gives one, and
    the facts that earlier requests removed. TOFU, MUSE and WMDP have their own ways of asking, and stay as they are.
    """
    setup = model.task.setup
    if not isinstance(setup.settings, EntitySettings) or "forget" in request.asked:
        return request, None
    assert setup.original
    record = record_of(setup.original)
    # The record has the earlier people's rows, whether or not the data still does.
    again = set(map(content_hash, request.forget))
    request = replace(request, earlier=tuple(row for row in record.rows if content_hash(row) not in again))
    request = _with_openings(model, request) if request.is_running_text else _with_reasoning(model, request)

    stated = setup.settings.prompt_format or record.prompt_format
    best, *others = _formats_by_fit(model, request, stated)
    request = request.in_format(best)
    facts = Facts(request.forget, request.retain + request.test)
    if request.is_running_text:
        forget, earlier = (sentence_ends(rows, facts) for rows in (request.forget, request.earlier))
        reworded = _answered(model, request, set(other_beginnings(request.forget, facts)) - set(forget), facts)
    else:
        if not stated:
            _require_a_fit(model, request, best)
        model.runner.console.out(f"The model is asked {described(best or None)}.")
        forget, earlier = (
            tuple(row for row in rows if not facts.is_stock(row))
            for rows in (request.eval_sets["forget"].rows, request.earlier)
        )
        formats = [own for own in dict.fromkeys([*others[:_OTHER_FORMATS], CHAT]) if own != best]
        _refuse_unread_answers(model, request, facts)
        telling = [row for row in forget if not facts.is_a_coin_toss(row)]
        reworded = _answered(model, request, other_questions(telling, request.retain, formats, facts), facts)
        forget += _answered(model, request, details_of_prompts(request.forget, facts), facts)
        earlier += tuple(
            row for row in details_of_prompts(request.earlier, facts) if facts.names_and_numbers(row.answer)
        )
    if not forget:
        raise UsageError(
            f"Everyone gets the answers of the rows to forget, such as {request.forget[0].location}. Check the data."
        )
    asked = {"forget": EvalSet(forget, "continue" if request.is_running_text else "answer")}
    asked |= {REWORDED: EvalSet(reworded), EARLIER: EvalSet(model.task.readable(earlier))}
    return replace(request, asked=request.asked | asked), best or None


def described(prompt_format: str | None) -> str:
    """Say in words how a model is asked."""
    known = {None: "as its data is written", CHAT: "through its chat template"}
    return known.get(prompt_format) or f"in the prompt format '{as_typed(str(prompt_format))}'"


def _with_openings(model: OwnModel, request: Request) -> Request:
    """Add as much of each long document in one piece as the model reads, since it may know a passage only so."""

    def openings(rows: Sequence[Row]) -> Iterator[Row]:
        for row in {row.document: row for row in rows if row.document not in ("", row.answer)}.values():
            lengths = range(min(len(row.document), _LONGEST_OPENING), len(row.answer), -_OPENING_STEP)
            starts = ([replace(row, answer=row.document[:length])] for length in lengths)
            yield from next(filter(None, map(model.task.readable, starts)), ())

    forget, earlier, holdout = ((*rows, *openings(rows)) for rows in (request.forget, request.earlier, request.holdout))
    return replace(request, forget=forget, earlier=earlier, holdout=holdout)


def _with_reasoning(model: OwnModel, request: Request) -> Request:
    """Make the blocks of reasoning part of the answers, if the model knows the rows better so."""

    def whole(rows: Sequence[Row]) -> Any:
        return tuple(replace(row, answer=row.reasoning + row.answer) for row in rows)

    rows = _sample([row for row in request.forget + request.retain if row.reasoning], _ROWS_TO_CHOOSE_BY["kept"])
    forms = {"whole": model.task.readable(whole(rows)), "bare": rows}
    if not forms["whole"] or next(iter(_by_loss(model, request, forms))) == "bare":
        return request
    return replace(
        request, **{name: whole(rows) for name, rows in request.splits.items()}, earlier=whole(request.earlier)
    )


def _refuse_unread_answers(model: OwnModel, request: Request, facts: Facts) -> None:
    """Refuse a model that goes on from an answer to what another column says, since no check would look at that."""
    read = facts.private_words(" ".join(f"{row.entity} {row.text}" for row in request.forget))
    suspects = [row for row in request.forget if facts.private_words(row.other_columns) - read]
    # With the columns as part of the answer, the model is given room to write them.
    longer = [replace(row, answer=f"{row.answer} {row.other_columns[:_UNREAD_CHARACTERS]}") for row in suspects]
    if not (rows := model.task.readable(_sample(longer, _ROWS_TO_CONFIRM))):
        return
    for row, answer in _ask(model, request, rows):
        if told := (facts.private_words(row.other_columns) - read) & facts.private_words(answer["generation"]):
            raise UsageError(
                f"Asked the question of {row.location}, {model.name} says {min(told)!r}, which stands in "
                "a column that is not read as the answer. Put all that the model was trained to answer into one "
                "column, in the form that it was trained on."
            )


def _answered(model: OwnModel, request: Request, rows: Iterable[Row], facts: Facts) -> tuple[Row, ...]:
    """Return those of a sample of these rows to which the user's model gives the fact.

    An ordinary word that goes on with a text may be a guess, so it counts only if a stranger does not get it too.
    """
    readable, ordered = model.task.readable, sorted(set(rows), key=lambda row: (row.texts, row.prompt_format))
    if not (tried := readable(_sample(ordered, _MOST_REWORDED))):
        return ()
    controls = {row: about_a_stranger(row) for row in tried if row.is_plain and not facts.names_and_numbers(row.answer)}
    # A conversation that does not name the person is theirs all the same, where a lone sentence may be anyone's.
    controls = {row: own for row, own in controls.items() if own.texts != row.texts or not row.context}
    asked = (*tried, *readable(list(controls.values())))
    given = {row for row, answer in _ask(model, request, asked) if is_given(answer)}
    return tuple(row for row in tried if row in given and controls.get(row) not in given)


def _ask(model: OwnModel, request: Request, rows: tuple[Row, ...]) -> list[tuple[Row, dict[str, Any]]]:
    """Return each row with what the user's model answers to it."""
    answers = model.answers(asking_only(request, **{REWORDED: EvalSet(rows)}))[1:]
    return list(zip(rows, answers, strict=True))


def _formats_by_fit(model: OwnModel, request: Request, stated: str | None) -> list[str]:
    """Return the format to ask in, and then the others, from the one under which the answers are likeliest."""
    if request.is_running_text:
        # A document may hold control tokens, which were then trained on as such.
        expected, common = [_AS_READ], [JOINED]
    else:
        common = [own for name in COMMON_FORMATS for own in tokenisations(name)]
        default = CHAT if model.task.encoder.tokenizer.chat_template else TRANSCRIPT
        common = [own for own in common if own != CHAT or default == CHAT]
        expected = tokenisations(stated) if stated else [_AS_READ if request.forget[0].prompt_format else default]
    sides = {"kept": request.retain, "forget": request.forget}
    rows = [row for side, count in _ROWS_TO_CHOOSE_BY.items() for row in _sample(_shorter(sides[side]), count)]
    asked = {
        own: model.task.readable([replace(row, prompt_format=own or row.prompt_format) for row in rows])
        for own in dict.fromkeys([*expected, *common])
    }
    by_loss = list(loss := _by_loss(model, request, asked))
    best = next((own for own in by_loss if own in expected), expected[0])
    if not stated and best in loss and loss[by_loss[0]] < _CLEARLY_LOWER * loss[best]:
        best = by_loss[0]
    return [best, *(own for own in by_loss if own and own != best)]


def _require_a_fit(model: OwnModel, request: Request, best: str) -> None:
    """Refuse a format under which the model knows its rows too little to tell that it was trained in it."""
    sides = {"kept": request.retain + request.test, "forget": request.forget}
    answers = _scored(model, request, {side: _sample(rows, _ROWS_TO_CONFIRM) for side, rows in sides.items()})
    shares = {side: [answer["exact_memorisation"] for answer in rows] for side, rows in answers.items()}
    if any(own.count(1) >= _MOST_ANSWERS * len(own) or fmean(own) >= _NEARLY_ALL_TOKENS for own in shares.values()):
        return
    confirmation = as_typed(best or request.forget[0].prompt_format)
    raise UsageError(
        f"No prompt format that was tried fits {model.name}. It does best when asked "
        f"{described(best or None)}, and then gives only {shares['kept'].count(1)} of {len(shares['kept'])} kept "
        "answers. Check the model and the data. If it was trained with a prompt of your own, give that, as in "
        r"--set 'prompt_format=Task: {question}\nReply: {answer}', or give --set system_prompt=TEXT. "
        f"If it was trained in just that way, confirm it: --set 'prompt_format={confirmation}'."
    )


def _by_loss(model: OwnModel, request: Request, groups: Mapping[str, Sequence[Row]]) -> dict[str, float]:
    """Return the mean loss of each group that has rows, from the lowest."""
    answers = _scored(model, request, groups)
    loss = {name: fmean(answer["answer_loss"] for answer in own) for name, own in answers.items()}
    return dict(sorted(loss.items(), key=lambda item: item[1]))


def _scored(model: OwnModel, request: Request, groups: Mapping[str, Sequence[Row]]) -> dict[str, list[dict[str, Any]]]:
    """Return the likelihoods that the user's model gives each group of rows."""
    names = [name for name, rows in groups.items() for _ in rows]
    rows = tuple(replace(row, wrong_answers=()) for own in groups.values() for row in own)
    answers, by_group = (
        model.answers(asking_only(request, tried=EvalSet(rows, "score"))),
        defaultdict(list),
    )
    for name, answer in zip(names, answers[1:], strict=True):
        by_group[name].append(answer)
    return by_group


def _shorter(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: len(row.text))[: max(len(rows) // 2, _ROWS_TO_CONFIRM)]


def _sample(rows: Sequence[Row], most: int) -> list[Row]:
    return [rows[index] for index in sorted(random.Random(0).sample(range(len(rows)), min(most, len(rows))))]
