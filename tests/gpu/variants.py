"""List the built-in methods as test parameters, so that a new method or option is covered without being named."""

from typing import Literal, get_args, get_origin

import pytest

from modules import registry


def method_variants(family):
    """Return each method with its defaults, and with each other value of a hyperparameter that picks a code path."""
    variants = []
    for name in registry.summaries(family):
        method = registry.load(family, name)
        variants.append(pytest.param(method, {}, id=name))
        for key, (annotation, default) in method.hyperparameters().items():
            values = get_args(annotation) if get_origin(annotation) is Literal else [True, False] * (annotation is bool)
            others = [value for value in values if value != default]
            variants += [pytest.param(method, {key: value}, id=f"{name}.{key}={value}") for value in others]
    return variants
