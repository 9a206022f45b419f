"""Readers for the published data sets and for sources of one's own, and `prepare`."""
