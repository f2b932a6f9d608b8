"""A checkpoint run by the transformers library, whose attention can be read and steered."""
