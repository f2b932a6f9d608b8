"""Filler text: generated prose, repeated noise, or the user's own files."""
