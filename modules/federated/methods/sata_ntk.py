"""SATA-NTK: SATA on a network linearised around its pretrained weights, where task vectors add exactly."""

from modules.federated.methods.sata import SATA


class LinearisedSATA(SATA):
    linearised = True
