"""Showing results: in a terminal, as plots, and as one HTML page."""
