"""The gradient models' "auto" solver, which ends at the minimum of their objective.

In this folder, weights, steps and gradients lie as (features + 1, outputs), the intercept last.
"""
