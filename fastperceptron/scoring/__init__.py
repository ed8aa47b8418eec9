"""Using a fitted model: predictions, metrics, files of scores and SQL."""
