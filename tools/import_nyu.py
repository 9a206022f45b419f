"""The same as `mcln import-nyu`, from a checkout that need not be installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from mcln_sparse.cli import main

if __name__ == "__main__":
    sys.exit(main(["import-nyu", *sys.argv[1:]]))
