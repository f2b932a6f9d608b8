"""The search: find the effective length without asking every length."""
