"""Word roles from spaCy's dependency parse."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from mcln_sparse.errors import UserError
from mcln_sparse.structures import Roles
from mcln_sparse.text.normalise import is_word, normalise

if TYPE_CHECKING:
    from spacy.language import Language

SPACY_MODEL = "en_core_web_sm"


def parse_roles(texts: Sequence[str]) -> list[Roles]:
    """The roles of each text's words, as character spans in the text as given."""
    from spacy.tokens import Doc

    pipeline = _pipeline()
    sentences = [normalise(text) for text in texts]
    docs = pipeline.pipe(Doc(pipeline.vocab, words=sentence.words) for sentence in sentences)
    parses = []
    for sentence, doc in zip(sentences, docs, strict=True):
        nouns = [chunk.root for chunk in doc.noun_chunks if chunk.root.pos_ != "PRON"]
        nouns = nouns or [token for token in doc if is_word(token.text)][-1:]
        heads = [
            [
                sentence.spans[word.i]
                for word in (*noun.lefts, noun)
                if word == noun or word.dep_ == "compound"
            ]
            for noun in nouns
        ]
        others = [span for head in heads[1:] for span in head]
        parses.append(Roles(main=heads[0], other=others) if heads else Roles())
    return parses


@cache
def _pipeline() -> Language:
    import spacy

    try:
        return spacy.load(SPACY_MODEL, exclude=["ner", "senter"])
    except OSError as error:
        raise UserError(
            f"Word roles need spaCy's English model {SPACY_MODEL}, which is not installed. Run `make extras`, "
            f"`conda install -c conda-forge spacy-model-{SPACY_MODEL}` or `python -m spacy download {SPACY_MODEL}`."
        ) from error
