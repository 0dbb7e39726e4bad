"""A model as plain data, from which it is saved, pickled, cut up and joined. See docs/format.md."""
