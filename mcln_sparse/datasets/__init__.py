"""A class for each data set (`base.py`), the readers of source folders, and `prepare`."""
