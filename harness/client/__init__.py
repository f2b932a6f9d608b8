"""Seeing a request through to any provider: pacing, retries, budgets, prices, and what is learned of its server."""
