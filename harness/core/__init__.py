"""The words that every stage shares, and the errors."""
