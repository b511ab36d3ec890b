"""Runs flows and schedules."""
