"""Reading what comes from outside: the user's rows and code, downloads, tokenizers and keys."""
