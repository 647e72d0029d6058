"""Many solves: a machine on many classes, the one search, sweeps and paths."""
