"""Keep attention away from cuDNN's kernels."""

import torch


def avoid_cudnn_attention() -> None:
    """Turn off the cuDNN backend of `scaled_dot_product_attention`, for the rest of the process.

    Our passes always have a mask, and recent GPUs give masked bf16 attention to cuDNN. Users of torch 2.13 report NaN
    gradients at some lengths (pytorch#196678), which would read as a method's divergence, and corrupted generation
    (pytorch#193893). The memory-efficient kernel takes its place.

    A context manager would not do: activation checkpointing runs attention again inside the caller's `backward`.
    """
    torch.backends.cuda.enable_cudnn_sdp(False)
