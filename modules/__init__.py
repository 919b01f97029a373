"""This package holds the unlearning methods, in one subpackage per family, and the networks that they act on."""

import lazy_loader

from modules._shadowing import refuse_shadowed

refuse_shadowed("datamodules")

# The names are in __init__.pyi. They load on first use, so that `--help` and `list` need no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
