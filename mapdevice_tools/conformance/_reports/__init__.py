"""Turns results into a verdict, and writes it for people and for programs."""
