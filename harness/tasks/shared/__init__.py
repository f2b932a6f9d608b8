"""What the tasks have in common that read a haystack once, and ask it many questions."""
