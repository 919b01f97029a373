"""Each file here defines one federated unlearning method."""
