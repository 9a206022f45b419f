"""Timings of the model and of the sparse engines, on generated inputs."""
