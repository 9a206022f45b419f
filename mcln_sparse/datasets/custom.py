"""A data set that a config file defines, with a reader of its own."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from mcln_sparse.data.store import Store
from mcln_sparse.datasets.base import Dataset
from mcln_sparse.datasets.sentence_checks import check_against_store
from mcln_sparse.errors import UserError
from mcln_sparse.structures import Sentence


@dataclass(frozen=True, kw_only=True)
class CustomDataset(Dataset):
    """Give it a `name` and `read`. Any other method of `Dataset` may be overridden too."""

    @abstractmethod
    def read(self, store: Store) -> Iterable[Sentence]:
        """All sentences, the same on each call. Each takes the split of its scan in the store."""

    def splits(self, store: Store) -> tuple[str, ...]:
        return tuple(self._by_split(store))

    def all_sentences(self, store: Store, split: str) -> list[Sentence]:
        by_split = self._by_split(store)
        if split not in by_split:
            raise UserError(
                f"No sentence of {self.name} describes a scan of the {split} split of {store.path}. "
                f"Its splits are: {', '.join(by_split) or 'none'}."
            )
        return by_split[split]

    def _by_split(self, store: Store) -> dict[str, list[Sentence]]:
        reader = f"{type(self).__name__}.read"
        try:
            sentences = list(self.read(store))
        except (OSError, ValueError, LookupError) as error:
            raise UserError(
                f"{reader} cannot read the data set {self.name} ({type(error).__name__}: {error}). "
                "Check its files and their paths."
            ) from error
        check_against_store(reader, sentences, store)
        split_of = store.scene_splits()
        by_split: dict[str, list[Sentence]] = {}
        for sentence in sentences:
            by_split.setdefault(split_of[sentence.scene_id], []).append(sentence)
        return by_split
