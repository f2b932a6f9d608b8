"""Tasks that follow a published protocol, on its authors' data."""
