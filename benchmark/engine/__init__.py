"""Plan a run, schedule its jobs on worker processes, and write its results. The engine knows no family."""
