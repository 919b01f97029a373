"""The built-in attacks on language models, one to a file."""
