"""What one source shows: how long a prompt may be, and where in it recall is lost."""
