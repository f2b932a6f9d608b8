"""Several models in one order."""
