"""One file for each loss. A loss sees targets and scores, never a feature; see `base.py`."""
