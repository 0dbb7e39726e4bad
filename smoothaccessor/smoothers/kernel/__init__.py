"""Local regression and kernel ridge."""
