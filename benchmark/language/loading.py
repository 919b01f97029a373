"""Open the models that language jobs need, and check beforehand that they will open."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from benchmark.errors import UsageError
from benchmark.pretrained import Pretrained
from benchmark.quiet import quiet_transformers
from datamodules.language.encoding import Encoder, word_tokenizer
from datamodules.language.request import Request
from modules.language.networks import SMALL_LLAMA_CONTEXT, load_model

quiet_transformers()


def open_encoder(folder: str | Path) -> Encoder:
    return Encoder(AutoTokenizer.from_pretrained(folder))


def open_model(folder: str | Path) -> tuple[Any, Encoder]:
    return load_model(folder), open_encoder(folder)


@cache
def open_embedder(embedder: Pretrained) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(embedder.folder(), device="cpu")


def check(request: Request, base: Pretrained | None, embedder: Pretrained | None) -> None:
    """Download the models, and refuse one that cannot be used or a row that it cannot read."""
    if embedder:
        folder = embedder.folder()
        if embedder.is_local:
            try:
                open_embedder(embedder)
            except (OSError, ValueError, TypeError) as error:
                raise UsageError(f"{folder} is no sentence embedder ({_brief(error)}). {embedder.way_round}") from None
    encoder, context = _inspect(base) if base else (Encoder(word_tokenizer(request)), SMALL_LLAMA_CONTEXT)
    encoder.check([row for rows in request.splits.values() for row in rows], context)


def _inspect(base: Pretrained) -> tuple[Encoder, int | None]:
    folder = base.folder()
    try:
        config = AutoConfig.from_pretrained(folder)
        with torch.device("meta"):
            name = type(AutoModelForCausalLM.from_config(config)).__name__
        # BERT and its kin load under a causal head too, and would then see the answer that they predict.
        if getattr(config, "is_decoder", None) is False and name not in (config.architectures or [name]):
            raise ValueError("it is an encoder")
        if not any(path.suffix in (".safetensors", ".bin") for path in Path(folder).iterdir()):
            raise ValueError("it has no weights")
        encoder = open_encoder(folder)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"--model {base.source} does not open as a causal language model with its tokenizer "
            f"({_brief(error)}). {base.way_round}"
        ) from None
    return encoder, getattr(config, "max_position_embeddings", None)


def _brief(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")
