"""Our package names are common words, so a user's own file can stand in for one by accident."""

from importlib.util import find_spec
from pathlib import Path


def refuse_shadowed(name: str) -> None:
    """Raise if importing `name` would give anything but the package that was installed beside this one."""
    spec = find_spec(name)
    ours = Path(__file__).resolve().parents[1] / name / "__init__.py"
    if spec is not None and (spec.origin is None or Path(spec.origin).resolve() != ours):
        other_path = spec.origin or next(iter(spec.submodule_search_locations or ()), name)
        raise ImportError(f"{other_path} shadows unlearnbench's package {name!r}. Rename it, or start Python with -P.")
