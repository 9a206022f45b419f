"""Pictures of answers: a self-contained web page, and a PLY file for other viewers."""

from mcln_sparse.viewer.page import Answer, View, write_page
from mcln_sparse.viewer.ply import write_ply

__all__ = ["Answer", "View", "write_page", "write_ply"]
