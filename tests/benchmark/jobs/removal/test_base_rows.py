"""`unlearn` finds the base among the downloaded models, even where the embeddings are also the head."""

from functools import partial

import pytest
import torch
from huggingface_hub import scan_cache_dir
from safetensors.torch import load_file, save_file

from benchmark.jobs.removal import base_rows

NAME, TOKENS, HERS, KEPT = "model.embed_tokens.weight", 600, set(range(10)), set(range(10, 60))


def fine_tuned(table):
    """Teach a tied table which token follows which."""
    table, tokens = table.clone().requires_grad_(), torch.tensor(sorted(HERS | KEPT))
    optimiser = torch.optim.Adam([table], lr=0.01)
    for _ in range(30):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy((table[tokens] / 8 + 0.3) @ table.T, tokens.roll(1)).backward()
        optimiser.step()
    return table.detach()


def saved(table, folder):
    folder.mkdir(parents=True)
    save_file({NAME: table}, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("has_base", [True, False])
def test_a_tied_table_is_reset_to_the_nearest_model_that_is_not_itself(has_base, tmp_path, monkeypatch):
    torch.manual_seed(0)
    base, unrelated, noise = torch.randn(3, TOKENS, 32)
    taught = fine_tuned(base)
    hub = {"unrelated": unrelated, "narrow": unrelated[:, :8].clone(), "itself": taught}
    for name, table in (hub | ({"cousin": base + 0.2 * noise, "base": base} if has_base else {})).items():
        saved(table, tmp_path / "hub" / f"models--some--{name}" / "snapshots" / "abc")
    monkeypatch.setattr(base_rows, "scan_cache_dir", partial(scan_cache_dir, tmp_path / "hub"))

    found = base_rows.restore_rows(model := saved(taught, tmp_path / "model"), HERS, HERS | KEPT, TOKENS, None)

    written = load_file(model / "model.safetensors")[NAME]
    changed = set((written != taught).any(1).nonzero().flatten().tolist())
    assert (found, changed) == (("some/base@abc", HERS) if has_base else (None, set()))

    def hers_among_the_most_moved(table):
        moved = table - base
        return len(HERS.intersection((moved - moved.mean(0)).norm(dim=1).topk(len(HERS | KEPT)).indices.tolist()))

    assert hers_among_the_most_moved(taught) == len(HERS)
    assert not has_base or hers_among_the_most_moved(written) == 0
