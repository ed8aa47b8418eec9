"""From a source to blocks of rows: the survey, encoding, caching, shuffling and the cluster."""
