"""The built-in suites."""

from benchmark.suites.federated import FEDERATED_SUITES
from benchmark.suites.llm_entity import LLM_ENTITY

SUITES = {suite.name: suite for suite in (LLM_ENTITY, *FEDERATED_SUITES)}
