"""Any number of files, DataFrames and a history, read as one tidy table."""
