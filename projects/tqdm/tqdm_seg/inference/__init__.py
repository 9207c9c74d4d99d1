"""From an image to labels: one path for evaluation, the demo and the Python API."""
