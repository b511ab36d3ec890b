"""Keeps, indexes and replays the record."""
