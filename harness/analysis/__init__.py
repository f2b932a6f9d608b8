"""Records in, numbers out. Nothing here knows a provider or a task, or touches a file."""
