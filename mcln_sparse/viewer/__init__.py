"""Pictures of answers: a self-contained web page, and a PLY file for other viewers."""

from mcln_sparse.viewer.page import Answer, View, write_page

__all__ = ["Answer", "View", "write_page"]
