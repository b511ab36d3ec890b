"""A project folder in, one registry snapshot out."""
