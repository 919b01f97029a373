"""SAFA-NTK: SAFA on a network linearised around its pretrained weights, where task vectors add exactly."""

from modules.federated.methods.safa import SAFA


class LinearisedSAFA(SAFA):
    linearised = True
