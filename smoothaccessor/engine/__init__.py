"""What every smoother gets for free: sorting, holes, reweighting, gaps, bands and tiles. NumPy only."""
