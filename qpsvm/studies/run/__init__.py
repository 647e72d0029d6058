"""From a spec to stored rows: jobs, workers, clocks and the store."""
