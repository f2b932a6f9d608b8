"""Tasks whose facts ucurve makes up."""
