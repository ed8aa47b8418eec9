"""Files, frames and streams as Arrow batches. `opening.py` recognises what the user passed."""
