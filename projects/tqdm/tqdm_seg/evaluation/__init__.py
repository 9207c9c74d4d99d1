"""Scores on the target domains, and the files that report them."""
