"""The Whittaker smoother: penalised differences on a grid of equal steps."""
