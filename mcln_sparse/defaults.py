"""Defaults that both the commands' help and the code behind them name. Importing this is instant."""

from pathlib import Path

STORE = Path("data/store")
TEXT_ENCODER = "FacebookAI/roberta-base"
PAGE_CANDIDATES = 3
"""Answers to each sentence on a page."""
