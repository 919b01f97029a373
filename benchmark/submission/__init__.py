"""This package takes a new method from a template to a verified row of a leaderboard."""
