"""The tasks whose prompt is a history of messages: ucurve's own, or the user's transcripts."""
