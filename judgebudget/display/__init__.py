"""The pieces of a printed table, a plot or a page, which know nothing of the jobs."""
