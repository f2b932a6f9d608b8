"""The words that every stage shares, and the plumbing beneath them all."""
