"""Timings. `op` and `gpu` need only torch and timm."""
