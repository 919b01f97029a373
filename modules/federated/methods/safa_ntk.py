"""SAFA-NTK: SAFA on a network linearised around its pretrained weights, where task vectors add exactly."""

from modules.federated.methods.safa import SAFA


class LinearisedSAFA(SAFA):
    """Applies `SAFA` to a network that is linearised around its pretrained weights, in training too.

    Example:
        python -m benchmark --suite federated-task-vector --method safa-ntk
    """

    linearised = True
