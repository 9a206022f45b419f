import math
import random
import zlib

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from mcln_sparse.structures import Roles
from mcln_sparse.text.encoder import TextEncoder, TextEncoderConfig
from mcln_sparse.text.roles.head import ROLE_HEAD_RATE, RoleHead, decode_roles, role_loss


def padded(rows):
    lengths = torch.tensor([len(row) for row in rows])
    return pad_sequence(rows, batch_first=True), torch.arange(lengths.max()) < lengths[:, None]


def train(head, examples, epochs):
    """Examples are (features [L, C], maps [L, 5]). The batch size and the fall in rate are the recipes'."""
    optimiser = torch.optim.AdamW(head.parameters(), ROLE_HEAD_RATE, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [epochs * 3 // 4])
    order = random.Random(0)
    for _ in range(epochs):
        order.shuffle(examples)
        for start in range(0, len(examples), 48):
            (features, mask), (maps, _) = map(padded, zip(*examples[start : start + 48], strict=True))
            optimiser.zero_grad()
            role_loss(head(features, mask), maps.mT, mask).mean().backward()
            optimiser.step()
        schedule.step()
    return head.eval().requires_grad_(False)


def predict(head, features, tokens):
    return decode_roles(head(*padded([features]))[0], tokens)


def test_padding_changes_neither_logits_nor_loss():
    torch.manual_seed(0)
    head, short, maps = RoleHead(16).eval(), torch.randn(5, 16), torch.zeros(2, 5, 9)
    maps[:, 0, 2] = maps[:, 3, 3] = 1
    features, mask = padded([short, torch.randn(9, 16)])
    features[0, 5:] = torch.nan
    together, alone = head(features, mask), head(*padded([short]))
    torch.testing.assert_close(together[:1, :5], alone)
    torch.testing.assert_close(
        role_loss(together, maps, mask)[:1], role_loss(alone, maps[:1, :, :5], mask[:1, :5])
    )


def test_loss_of_a_head_that_knows_nothing():
    maps = torch.zeros(1, 5, 3)
    maps[0, 0, 1] = 1
    # Three tokens hold six runs, and each token has four other roles.
    loss = role_loss(torch.zeros(1, 3, 5), maps, torch.ones(1, 3, dtype=torch.bool))
    assert loss.item() == pytest.approx(math.log(6) + 4 * math.log(2))


@pytest.mark.parametrize("value", [-5.0, 0.0, 5.0, math.nan])
def test_there_is_always_a_main_span_and_it_holds_no_punctuation(tokenizer, value):
    tokens = tokenizer.encode("... chair!")
    assert decode_roles(torch.full((len(tokens.ids), 5), value), tokens).main == [(4, 9)]


def test_learns_to_give_back_its_labels(tokenizer):
    torch.manual_seed(0)
    tokens = tokenizer.encode("A red trash can. It's by the nightstand")
    roles = Roles(main=[(6, 11), (12, 15)], attribute=[(2, 5)], pronoun=[(17, 19)], other=[(29, 39)])
    features = torch.randn(len(tokens.ids), 16)
    head = train(RoleHead(16), [(features, torch.from_numpy(tokens.role_maps(roles)).T)], epochs=80)
    assert predict(head, features, tokens) == roles


@pytest.mark.slow
def test_gives_the_parsers_main_span_on_held_out_sentences(parse, tokenizer, public_sentences):
    torch.manual_seed(0)
    encoded = [(name, tokenizer.encode(row.text)) for name, rows in public_sentences.items() for row in rows]
    distinct = {tokens.normalised.text: (name, tokens) for name, tokens in encoded}
    names, sentences = zip(*sorted(distinct.values(), key=lambda pair: len(pair[1].ids)), strict=True)
    encoder = TextEncoder(TextEncoderConfig(), torch.device("cpu"), torch.bfloat16)
    ids = [tokens.ids for tokens in sentences]
    features = [rows for start in range(0, len(ids), 64) for rows in encoder.encode(ids[start : start + 64])]
    training, held_out = [], []
    for name, tokens, rows, roles in zip(
        names, sentences, features, parse([s.text for s in sentences]), strict=True
    ):
        if zlib.crc32(tokens.normalised.text.encode()) % 5:
            training.append((rows[: len(tokens.ids)], torch.from_numpy(tokens.role_maps(roles)).T))
        else:
            held_out.append((name, rows[: len(tokens.ids)], tokens, roles))
    head = train(RoleHead(encoder.config.width), training, epochs=8)
    results = [
        (name, predict(head, rows, tokens).main == roles.main) for name, rows, tokens, roles in held_out
    ]
    for dataset in public_sentences:
        own = [same for name, same in results if name == dataset]
        print(f"{dataset}: {sum(own)} of {len(own)}; trained on {len(training)} sentences in all")
    assert sum(same for _, same in results) / len(results) >= 0.95
