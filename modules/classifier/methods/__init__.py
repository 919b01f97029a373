"""Each file here defines one classifier unlearning method."""
