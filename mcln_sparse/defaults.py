"""Defaults that both the commands' help and the code behind them name. Importing this is instant."""

from pathlib import Path

STORE = Path("data/store")
TEXT_ENCODER = "FacebookAI/roberta-base"
PLAIN_TORCH = "MCLN_PLAIN_TORCH"
"""The environment variable that turns the kernels off. Child processes inherit it."""
PAGE_CANDIDATES = 3
"""Answers to each sentence on a page."""
