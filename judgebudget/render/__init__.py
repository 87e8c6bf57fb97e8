"""Results for people: each is described once as a `document`, which the `formats` print."""
