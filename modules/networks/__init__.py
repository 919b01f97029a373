"""This package holds the classifier networks: small built-in ones, and pretrained vision backbones."""

import lazy_loader

# The names are in __init__.pyi. They load on first use, so that `--help` and `list` need no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
