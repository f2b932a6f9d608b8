"""Asking in batches: through a service, or through files that the user runs."""
