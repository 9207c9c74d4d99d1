"""The analyses of the tqdm paper, for any checkpoint and images."""
