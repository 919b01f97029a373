"""Unlearning methods and the networks that they act on, one subpackage per family."""

from modules._shadowing import refuse_shadowed

refuse_shadowed("datamodules")
