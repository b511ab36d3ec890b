"""Fits a result to the model, and keeps the rest one call away."""
