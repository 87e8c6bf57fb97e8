"""`gate` and `trend`, whose results print themselves: they join `decisions` to `render`."""
