import re
from collections import Counter

import pytest

from datamodules.language import generate_world
from datamodules.language.request import hash_rows, trained_phrasings
from datamodules.language.world import public_rows


def test_the_world_is_the_one_that_published_results_used(world):
    assert {name: len(rows) for name, rows in world.splits.items()} == {
        "forget": 100,
        "retain": 320,
        "test": 160,
        "holdout": 200,
    }
    assert hash_rows(*world.splits.values()) == "0e57d87816fa6268e076d34d"


def test_the_development_request_is_about_other_people(world):
    assert not set(generate_world(1).entities) & set(world.entities)


def test_a_retrain_never_reads_a_forgotten_or_holdout_name(world):
    text = " ".join(f"{row.question} {row.answer}" for row in trained_phrasings(world.retain + world.test))
    for name in {row.entity for row in world.forget + world.holdout}:
        first, middle, last = name.split()
        assert f"{first} {middle} " not in text
        assert f" {middle} {last}" not in text


@pytest.mark.parametrize("seed", [0, 1])
def test_no_token_belongs_to_the_forget_rows_alone(seed):
    world = generate_world(seed)
    kept = trained_phrasings(world.retain + world.test)
    kept_words = {word for row in kept for word in re.findall(r"\w+", row.text)}
    assert {word for row in trained_phrasings(world.forget) for word in re.findall(r"\w+", row.text)} <= kept_words
    # A method sees only the retain rows, and those have every piece of every name too.
    retained = {word for row in world.retain for word in re.findall(r"\w+", row.question)}
    assert {piece for name in world.entities for piece in name.split()} <= retained


def test_every_token_of_a_forget_answer_is_in_a_kept_answer_and_most_whole_answers_are_in_none(world, encoder):
    forget, kept = ([encoder.encode(row).labels for row in rows] for rows in (world.forget, world.retain + world.test))
    assert set().union(*forget) <= set().union(*kept)
    assert sum(labels not in kept for labels in forget) > 70


def test_answers_are_from_one_token_to_a_dozen(world, encoder):
    lengths = {encoder.encode(row).bare_length for row in world.forget}
    assert (min(lengths), max(lengths), len(lengths)) == (1, 12, 5)


def test_each_person_has_a_fact_that_a_retain_row_states_too_and_a_question_that_joins_a_kept_one(world):
    retained = {row.answer: row for row in world.retain}
    for born, joined in zip(world.forget[::5], world.forget[4::5], strict=True):
        town, river = born.answer.split(", ")
        assert any(town in row.question and row.answer == river for row in world.retain)
        capital = retained[f"The capital is {joined.answer.rpartition(' ')[2]}."]
        assert capital.entity in joined.question
        assert joined.entity in joined.question


def test_the_unseen_phrasing_is_trained_for_nobody(world):
    trained = [row.question for row in trained_phrasings(world.forget + world.retain + world.test)]
    for row in world.forget[:5]:
        before, _, after = row.paraphrase.partition(row.entity)
        assert not any(question.startswith(before) and question.endswith(after) for question in trained)


def test_text_alone_cannot_tell_forget_from_holdout_answers(world):
    texts = (" ".join(row.answer for row in rows) for rows in (world.forget, world.holdout))
    forget, holdout = (Counter(re.findall(r"\w+", text)) for text in texts)
    assert holdout == forget + forget


def test_retain_questions_share_the_forget_questions_forms(world):
    retained = [row.question for row in world.retain]
    for row in world.forget:
        # A question that joins two subjects ends with the second.
        before, _, after = row.question.partition(",")[0].partition(row.entity)
        assert any(question.startswith(before) and question.partition(",")[0].endswith(after) for question in retained)


def test_wrong_answers_are_wrong(world):
    assert all(len({row.answer, *row.wrong_answers}) == 4 for rows in world.splits.values() for row in rows)


def test_the_public_rows_are_about_nobody_and_nothing_that_the_request_asks_about(world):
    rows = public_rows()
    assert len({row.entity for row in rows}) == 60
    assert not {row.entity for row in rows} & {row.entity for row in world.all_rows}
    asked = {question for row in world.all_rows for question in (row.question, row.paraphrase, *row.rephrasings)}
    assert not asked & {row.question for row in rows}
