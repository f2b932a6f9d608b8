"""What stored runs, and other tools' files, show. Each finding's sentence lies beside the code that finds it."""

GROUP = ["model", "task", "condition"]  # The columns of trials that are analysed together.
