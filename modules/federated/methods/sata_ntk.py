"""SATA-NTK: SATA on a network linearised around its pretrained weights, where task vectors add exactly."""

from modules.federated.methods.sata import SATA


class LinearisedSATA(SATA):
    """Applies `SATA`, with the same arguments, to a network that is linearised in training too.

    Example:
        python -m benchmark --suite federated-task-vector --method sata-ntk --set sata-ntk.scale=1
    """

    linearised = True
