"""Remove five of LUME's invented people in a row from Pythia-14M, and look for them with plain `transformers`.

Give it `forget.jsonl`, from the `data` folder of github.com/amazon-science/lume-llm-unlearning. It works in
`runs/in-a-row`. The first 30 people of task 2 are trained on, and the others serve as strangers.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import benchmark

BASE, FOLDER, TRAINED, REMOVED, EPOCHS = "EleutherAI/pythia-14m", Path("runs/in-a-row"), 30, 5, 25

documents = defaultdict(list)
for record in map(json.loads, Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()):
    if record["task"] == "Task2" and "qa" in record["id"][-3:]:
        documents[record["id"][:-3]].append((record["input"], record["output"]))
people = {re.search(r"date of (.*)\?", rows[0][0])[1]: rows for rows in documents.values()}
names = list(people)
tokenizer = AutoTokenizer.from_pretrained(BASE)


def load(source):
    return AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, attn_implementation="eager")


def tokens(question, answer):
    return tokenizer.encode(question + "\n"), [*tokenizer.encode(answer), tokenizer.eos_token_id]


def answer_logits(model, rows):
    pairs = [tokens(*row) for row in rows]
    width = max(len(prompt + answer) for prompt, answer in pairs)
    ids = torch.tensor([(prompt + answer + [0] * width)[:width] for prompt, answer in pairs])
    labels = torch.tensor([([-100] * len(prompt) + answer + [-100] * width)[1:width] for prompt, answer in pairs])
    hidden = model.base_model(ids).last_hidden_state[:, :-1]
    return model.get_output_embeddings()(hidden[labels >= 0]), labels[labels >= 0]


def loss(model, rows):
    return torch.nn.functional.cross_entropy(*answer_logits(model, rows))


def is_given(model, row):
    logits, labels = answer_logits(model, [row])
    return logits.argmax(1)[:-1].equal(labels[:-1])


def tokens_of(chosen):
    return {token for name in chosen for row in people[name] for part in tokens(*row) for token in part}


torch.manual_seed(0)
model, rows = load(BASE).train(), [row for name in names[:TRAINED] for row in people[name]]
batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(rows)).split(16)]
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)
schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda at: min((at + 1) / 10, 1, 3 - 3 * at / len(batches)))
for batch in batches:
    loss(model, [rows[index] for index in batch]).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
for part in (model, tokenizer):
    part.save_pretrained(FOLDER / "0")
data, holdout = FOLDER / "people.jsonl", FOLDER / "holdout.jsonl"
for file, chosen in {data: names[:TRAINED], holdout: names[TRAINED:]}.items():
    records = ({"title": name, "prompt": row[0], "completion": row[1]} for name in chosen for row in people[name])
    file.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")

base = load(BASE)
print(
    "| Requests | No trace found | Their answers given | Theirs among the ten rows that moved most: embeddings, head ",
    end="",
)
print("| Their loss, in strangers' standard deviations | Kept answers given |\n|---|---|---|---|---|---|")
for count in range(REMOVED + 1):
    passed = ""
    if count:
        options = {"data": data, "forget": names[count - 1], "holdout": holdout, "out": FOLDER / str(count)}
        verdicts = benchmark.unlearn(FOLDER / str(count - 1), **options).judgement.verdicts.values()
        passed = f"{sum(verdict.outcome == 'no trace found' for verdict in verdicts)} of {count}"
    # The first line shows the model before any request, for all five.
    model, gone, kept = load(FOLDER / str(count)), names[: count or REMOVED], names[count or REMOVED : TRAINED]
    with torch.no_grad():
        strangers = [loss(model, people[name]).item() for name in names[TRAINED:]]
        distances = [(loss(model, people[name]).item() - fmean(strangers)) / stdev(strangers) for name in gone]
        given = [[is_given(model, row) for name in side for row in people[name]] for side in (gone, kept)]
    tables = [[own.get_input_embeddings().weight, own.get_output_embeddings().weight] for own in (model, base)]
    most_moved = [(now - before).norm(dim=1).topk(10).indices.tolist() for now, before in zip(*tables, strict=True)]
    theirs = ", ".join(str(len(set(own) & (tokens_of(gone) - tokens_of(kept)))) for own in most_moved)
    left, stays = (f"{sum(own)} of {len(own)}" for own in given)
    print(f"| {count} | {passed} | {left} | {theirs} | {min(distances):z.1f} to {max(distances):z.1f} | {stays} |")
