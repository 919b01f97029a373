"""The papers' claims. Each is an effect that should be above zero, and that is measured once for each seed."""

from benchmark.suites.claims.claim import Claim
from benchmark.suites.claims.federated import FEDERATED_CLAIMS
from benchmark.suites.claims.language import LANGUAGE_CLAIMS

CLAIMS = (*LANGUAGE_CLAIMS, *FEDERATED_CLAIMS)

__all__ = ["CLAIMS", "Claim"]
