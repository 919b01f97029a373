"""`doctor` describes the machine, and checks that the benchmark works on each of its devices."""
