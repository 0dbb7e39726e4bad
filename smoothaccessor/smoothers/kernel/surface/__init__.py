"""Kernel regression and loess with several predictors."""
