"""The task `facts`: one haystack, read once, answers many questions at every length and depth."""
