"""dask graphs whose tasks run the eager path on one chunk each. Building them computes nothing."""
