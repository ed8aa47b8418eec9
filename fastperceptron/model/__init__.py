"""A fitted model: predictions, metrics, files of scores, SQL, the summary and the model file."""
