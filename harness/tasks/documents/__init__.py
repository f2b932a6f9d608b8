"""Tasks on the user's own questions and documents."""
