"""Data sets: where their files are, what their labels mean, and how training samples are drawn."""
