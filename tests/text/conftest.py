import pytest

from mcln_sparse.datasets.annotations import read_nr3d, read_scanrefer, read_sr3d
from mcln_sparse.text import parse_roles
from mcln_sparse.text.tokens import Tokenizer


@pytest.fixture(scope="session")
def tokenizer():
    return Tokenizer()


@pytest.fixture(scope="session")
def parse(require_extra):
    require_extra("en_core_web_sm")
    return parse_roles


@pytest.fixture(scope="session")
def public_sentences(reference_data):
    public = reference_data / "public"
    return {
        "scanrefer": read_scanrefer(public / "scanrefer" / "ScanRefer_filtered_val_sampled1000.json"),
        "nr3d": read_nr3d(public / "referit3d" / "nr3d_test.csv"),
        "sr3d": [row for path in sorted(public.glob("referit3d/sr3d_*.csv")) for row in read_sr3d(path)],
    }
