"""This package holds federated training, and the methods that unlearn from a federation."""

import lazy_loader

# The names are in __init__.pyi. They load on first use, so that `--help` and `list` need no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
