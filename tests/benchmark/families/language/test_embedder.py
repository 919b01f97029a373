"""The embedder that needs no sentence-transformers, against that library."""

import json
import shutil
import sys

import numpy as np
import pytest

from benchmark.core.errors import UsageError
from benchmark.families.language.embedder import MeanPooledBert
from benchmark.families.language.models import check_embedder, open_embedder
from benchmark.families.pretrained import locate


def rewrite(file, change):
    file.write_text(json.dumps(change(json.loads(file.read_text()))))


@pytest.fixture
def folder(hub_model, tmp_path):
    return shutil.copytree(hub_model("sentence-transformers/all-MiniLM-L6-v2"), tmp_path / "embedder")


@pytest.mark.parametrize("modules", [3, 2], ids=["normalised", "not normalised"])
def test_the_embeddings_are_those_of_sentence_transformers(folder, world, modules):
    from sentence_transformers import SentenceTransformer

    rewrite(folder / "modules.json", lambda listed: listed[:modules])
    rewrite(folder / "sentence_bert_config.json", lambda options: options | {"max_seq_length": 24})
    texts = ["", " Zoë,\n東京 ", "too long " * 30, *(row.answer for row in world.retain[:40])]
    embedder = open_embedder(locate(str(folder), ""))
    assert isinstance(embedder, MeanPooledBert)
    np.testing.assert_array_equal(embedder.encode(texts), SentenceTransformer(str(folder), device="cpu").encode(texts))


@pytest.mark.parametrize(
    ("file", "option"),
    [
        ("1_Pooling/config.json", {"pooling_mode_cls_token": True}),
        ("sentence_bert_config.json", {"do_lower_case": True}),
        ("config_sentence_transformers.json", {"default_prompt_name": "query"}),
    ],
)
def test_any_other_kind_is_left_to_sentence_transformers(folder, file, option):
    rewrite(folder / file, lambda options: options | option)
    assert MeanPooledBert.open(folder) is None


def test_without_the_library_the_default_opens_and_another_kind_is_refused_before_training(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    check_embedder(locate("sentence-transformers/all-MiniLM-L6-v2", ""))
    rewrite(folder / "1_Pooling/config.json", lambda options: options | {"pooling_mode_cls_token": True})
    with pytest.raises(UsageError, match=r"^The embedder .* pip install sentence_transformers"):
        check_embedder(locate(str(folder), ""))
