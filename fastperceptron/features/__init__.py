"""How columns become features and targets. Each kind of column is one file; see `term.py`."""
