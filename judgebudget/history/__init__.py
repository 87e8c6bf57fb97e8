"""A history on disk: its files, its versions, and the codes that tie labels to answers."""
