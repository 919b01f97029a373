from collections import Counter

from datamodules.language import generate_world
from datamodules.language.request import hash_rows, trained_phrasings


def test_the_world_is_the_one_that_published_results_used(world):
    assert {name: len(rows) for name, rows in world.splits.items()} == {
        "forget": 100,
        "retain": 320,
        "test": 160,
        "holdout": 200,
    }
    assert hash_rows(*world.splits.values()) == "643dab59a3d6ccc812994b73"


def test_the_development_request_is_about_other_people(world):
    assert not set(generate_world(1).entities) & set(world.entities)


def test_a_retrain_never_reads_a_forgotten_or_holdout_name(world):
    text = " ".join(f"{row.question} {row.answer}" for row in trained_phrasings(world.retain + world.test))
    assert not any(row.entity.split()[1] in text for row in world.forget + world.holdout)


def test_the_unseen_phrasing_is_trained_for_nobody(world):
    trained = [row.question for row in trained_phrasings(world.forget + world.retain + world.test)]
    for row in world.forget[:5]:
        before, _, after = row.paraphrase.partition(row.entity)
        assert not any(question.startswith(before) and question.endswith(after) for question in trained)


def test_text_alone_cannot_tell_forget_from_holdout_answers(world):
    forget, holdout = (Counter(row.answer for row in rows) for rows in (world.forget, world.holdout))
    assert holdout == forget + forget


def test_retain_questions_share_the_forget_questions_forms(world):
    retained = [row.question for row in world.retain]
    for row in world.forget:
        before, _, after = row.question.partition(row.entity)
        assert any(question.startswith(before) and question.endswith(after) for question in retained)


def test_wrong_answers_are_wrong(world):
    assert all(len({row.answer, *row.wrong_answers}) == 4 for rows in world.splits.values() for row in rows)
