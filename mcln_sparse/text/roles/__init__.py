"""The role of each word: a rule-based parser labels them, and a small network learns those labels."""
