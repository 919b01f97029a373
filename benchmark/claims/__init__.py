"""This package tests the papers' claims by experiment."""
