"""Sums of penalised terms, fitted as one linear mixed model."""
