"""Carrying out a spec: finding its folder, asking live or in batches, checking each reply, and storing it."""
