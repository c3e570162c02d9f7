"""Runs cases in worker processes, and keeps their results safe from an interruption."""
