"""The gradient models' "auto" solver, which ends at the minimum of their objective."""
