"""The built-in suites. `registry.py` finds these and the users' own."""

from benchmark.suites.classifier import CLASSIFIER_SUITE
from benchmark.suites.federated import FEDERATED_SUITES
from benchmark.suites.federated_language import FEDERATED_LANGUAGE_SUITE
from benchmark.suites.language import LANGUAGE_SUITES

SUITES = {
    suite.name: suite for suite in (*LANGUAGE_SUITES, *FEDERATED_SUITES, FEDERATED_LANGUAGE_SUITE, CLASSIFIER_SUITE)
}
