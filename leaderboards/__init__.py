"""The result format, the score and the board. Nothing here imports torch."""
