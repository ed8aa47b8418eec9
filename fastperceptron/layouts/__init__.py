"""How rows lie in memory: one file for each storage. A layout never sees a loss."""
