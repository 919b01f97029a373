from benchmark.verdicts.findings import findings

ROW = {"split": "forget", "entity": "Ines Halvor", "rouge_l": 1, "gives_fact": True}


def test_one_of_a_few_usual_answers_is_a_guess_unless_a_retrain_lacks_it():
    rows = [ROW | {"is_coin_toss": True}, ROW]
    [alone], [beside] = (findings(rows, rows, retrain) for retrain in (None, [ROW | {"gives_fact": False}] * 2))
    assert [[answer.own for answer in own.recalled] for own in (alone, beside)] == [[ROW], rows]
    assert findings(rows[:1], rows[:1])[0].doubt == "a guess would give these answers"
