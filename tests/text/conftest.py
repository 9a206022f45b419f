import string

import pytest

from mcln_sparse.datasets.referit3d import read_nr3d, read_sr3d
from mcln_sparse.datasets.scanrefer import read_scanrefer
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


@pytest.fixture
def write_encoder(tmp_path):
    """Call with a model type, to save a tiny random model with a BERT tokenizer. Returns its folder."""
    import tokenizers
    import torch
    from transformers import AutoConfig, AutoModel

    def write(model_type="bert", dtype=torch.float32, **settings):
        characters = string.ascii_lowercase + string.digits
        pieces = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "the", "chair", "not", "mentioned", *".,", *characters]
        pieces += [f"##{character}" for character in characters]
        tokenizer = tokenizers.BertWordPieceTokenizer({piece: i for i, piece in enumerate(pieces)})
        tokenizer.enable_padding(length=128, pad_id=3)  # as in MiniLM's file
        tokenizer.enable_truncation(128)
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
        settings = sizes | {"vocab_size": len(pieces), "pad_token_id": 3} | settings
        torch.manual_seed(0)
        folder = tmp_path / model_type
        AutoModel.from_config(AutoConfig.for_model(model_type, **settings)).to(dtype).save_pretrained(folder)
        tokenizer.save(str(folder / "tokenizer.json"))
        return folder

    return write
