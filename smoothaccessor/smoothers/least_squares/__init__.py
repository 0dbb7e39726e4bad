"""Polynomials, given bases, regression splines and P-splines: one penalised least-squares engine."""
