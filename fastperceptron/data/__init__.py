"""Any input, turned into checked blocks of rows."""
