"""Configs, the run folder and the one training loop."""
