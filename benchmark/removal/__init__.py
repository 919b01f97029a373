"""The `unlearn` command: remove people from a user's own model, with no retrain to tune against."""
