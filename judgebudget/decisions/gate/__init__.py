"""The gate on a pull request: its rule, its result, and the forms that the result takes."""
