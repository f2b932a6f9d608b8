"""The task `cloze`: questions that are made from the user's own documents or code."""
