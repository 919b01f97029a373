"""Speed benchmarks. Each is a command, and none is a test."""
