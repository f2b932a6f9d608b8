"""Intervals, likelihoods and curves: numbers in, numbers out."""
