"""Choosing the penalty by cross-validation."""
