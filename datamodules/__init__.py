"""Data sources and regimes, one subpackage per family."""
