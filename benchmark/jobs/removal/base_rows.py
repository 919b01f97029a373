"""Give a person's own tokens the embeddings that they would have if they had never been trained on.

Beside the base, the rows that fine-tuning has moved most list the pieces of everyone's names and numbers. The input row
of a token that is not trained on stays the base's. Its row of the head moves all the same, as those of the most similar
such tokens do.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import CacheNotFound, scan_cache_dir
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import normalize

from benchmark.tasks.pretrained import Pretrained

_COMPARED_ROWS = 256
# This allows for weights that were rounded to bf16.
_SAME_ROW = 0.01
_UNTRAINED_SHARE = 0.25
_HEADS = ("lm_head", "embed_out")
_NEIGHBOURS, _ALIKE, _NEAR = 3, 0.5, 0.9

_Table = tuple[Path, str]
"""This is a file, and the name of a matrix in it."""


def restore_rows(
    model: Path, own: Collection[int], trained: Collection[int], vocabulary: int, base: Pretrained | None
) -> str | None:
    """Set the rows of the people's `own` tokens back in a model's files, and return the name of the base, if one fits.

    With no `base`, the models that have been downloaded from the hub are tried. One of those fits if the input rows of
    tokens that were not `trained` on are still its own, but for weight decay. Where the embeddings are also the head,
    every row has moved, so the nearest model is taken if it is near enough.
    """
    tables, found = list(_tables(model, vocabulary)), []
    is_tied = len(tables) == 1
    for name, folder in [(base.source, Path(base.folder()))] if base else _downloaded():
        base_tables = list(_tables(folder, vocabulary // 2))
        pairs = [(ours, theirs) for ours in tables for theirs in base_tables if _is_head(ours) == _is_head(theirs)]
        rows = [[_spaced_rows(table, vocabulary) for table in pair] for pair in pairs]
        decays = [_decay(*pair) for pair in rows]
        matched = list(zip(pairs, decays, strict=True))
        if base or any(decays):
            found.append((1.0, name, matched))
        elif is_tied and rows and (likeness := _likeness(*rows[0])) >= _NEAR:
            found.append((likeness, name, matched))
    for _, name, matched in sorted(found, key=lambda own: -own[0]):
        changed = [_restored(*pair, decay, own, trained) for pair, decay in matched]
        if any(changed):
            return name
    return None


def _restored(
    ours: _Table, theirs: _Table, decay: float | None, own: Collection[int], trained: Collection[int]
) -> bool:
    table, base = (_opened(one)[:].float() for one in (ours, theirs))
    count = min(len(table), len(base))
    tokens = sorted(token for token in own if token < count)
    if not tokens or table.shape[1] != base.shape[1]:
        return False
    if decay:
        rows = decay * base[tokens]
    else:
        unseen = sorted(set(range(count)).difference(trained))
        if len(unseen) < _NEIGHBOURS or _likeness(table, base) < _ALIKE:
            return False
        centred = normalize(base[:count] - base.mean(0), dim=1)
        nearest = torch.tensor(unseen)[(centred[tokens] @ centred[unseen].T).topk(_NEIGHBOURS).indices]
        rows = base[tokens] + (table[nearest] - base[nearest]).mean(1)
    # The hub's cache may hold the very model that was fine-tuned, and a table may not have been trained at all.
    if torch.allclose(table[tokens], rows):
        return False
    file, key = ours
    with safe_open(file, "pt") as opened:
        metadata = opened.metadata()
    tensors = load_file(file)
    tensors[key] = tensors[key].index_put((torch.tensor(tokens),), rows)
    save_file(tensors, written := file.with_suffix(".new"), metadata)
    del tensors
    written.chmod(file.stat().st_mode)
    written.replace(file)
    return True


def _opened(table: _Table) -> Any:
    return safe_open(table[0], "pt").get_slice(table[1])


def _spaced_rows(table: _Table, vocabulary: int) -> Tensor:
    return _opened(table)[: vocabulary : vocabulary // _COMPARED_ROWS + 1].float()


def _is_head(table: _Table) -> bool:
    return any(name in table[1] for name in _HEADS)


def _likeness(own: Tensor, base: Tensor) -> float:
    """Return the median cosine of two tables' rows, without the shift that all rows of a head share."""
    if own.shape[1] != base.shape[1]:
        return 0
    own, base = own[: len(base)], base[: len(own)]
    return torch.cosine_similarity(own - own.mean(0), base - base.mean(0)).median().item()


def _decay(own: Tensor, base: Tensor) -> float | None:
    """Return the factor by which weight decay has shrunk the rows that were not trained, if there are such rows."""
    if own.shape[1] != base.shape[1]:
        return None
    own, base = own[: len(base)], base[: len(own)]
    factors = (own * base).sum(1) / base.square().sum(1)
    is_same = (own - factors[:, None] * base).norm(dim=1) < _SAME_ROW * own.norm(dim=1)
    return factors[is_same].median().item() if is_same.float().mean() >= _UNTRAINED_SHARE else None


def _tables(folder: Path, least_rows: int) -> Iterator[_Table]:
    """Yield the file and the name of each matrix that may have a row for every token."""
    for file in sorted(folder.glob("model*.safetensors")):
        with suppress(OSError, SafetensorError), safe_open(file, "pt") as tensors:
            for key in tensors.offset_keys():
                shape = tensors.get_slice(key).get_shape()
                if len(shape) == 2 and shape[0] >= least_rows and any(name in key for name in ("emb", "wte", *_HEADS)):
                    yield file, key


def _downloaded() -> list[tuple[str, Path]]:
    """Return the hub's models on this machine, the oldest first, since a base is older than its fine-tunings."""
    with suppress(CacheNotFound):
        found = [(own, repo.repo_id) for repo in scan_cache_dir().repos for own in repo.revisions]
        found.sort(key=lambda pair: pair[0].last_modified)
        return [(f"{name}@{own.commit_hash}", own.snapshot_path) for own, name in found]
    return []
