"""Each file here defines one language unlearning method."""
