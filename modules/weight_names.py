"""Undo what training wrappers add to the names of a checkpoint's tensors, and say which tensors do not fit."""

import re
from collections.abc import Collection

from datamodules.errors import DataError

WRAPPERS = re.compile(
    r"(?<![^.])(_orig_mod|module|_fsdp_wrapped_module|_checkpoint_wrapped_module|_forward_module|_original_module)\."
)
"""`torch.compile`, DDP, FSDP, activation checkpointing and Lightning each put one of these into a name."""
_SHOWN = 4


def shared_prefixes(names: Collection[str]) -> list[str]:
    """Return the dotted prefixes that all the names have, from the empty one to the longest.

    >>> shared_prefixes(["net.model.norm.weight", "net.model.head.weight"])
    ['', 'net.', 'net.model.']
    """
    prefixes = [""]
    for parts in zip(*(name.split(".")[:-1] for name in names), strict=False):
        if len(set(parts)) > 1:
            break
        prefixes.append(f"{prefixes[-1]}{parts[0]}.")
    return prefixes


def require_fit(
    folder: object, fix: str, missing: Collection[str], unused: Collection[str] = (), misshapen: Collection[str] = ()
) -> None:
    """Refuse a checkpoint of which some tensors would be drawn at random, or dropped."""
    kinds = {"that the model needs are missing": missing, "in the files are not used": unused}
    kinds["have the wrong shape"] = misshapen
    problems = [
        f"{len(names)} tensors {kind} ({', '.join(sorted(names)[:_SHOWN])}{', ...' * (len(names) > _SHOWN)})"
        for kind, names in kinds.items()
        if names
    ]
    if problems:
        raise DataError(f"{folder} does not load as it was saved: {'; '.join(problems)}. {fix}")
