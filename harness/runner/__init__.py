"""Asking the model: order, concurrency, retries, pacing, the budget, and the checks on each reply."""
