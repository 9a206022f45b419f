"""The data sets that a name on the command line, or in a config, can stand for."""

from mcln_sparse.datasets.base import Benchmark, Dataset
from mcln_sparse.datasets.multi3drefer import Multi3DRefer
from mcln_sparse.datasets.own import OwnDataset
from mcln_sparse.datasets.referit3d import Nr3D, Sr3D
from mcln_sparse.datasets.scanrefer import ScanRefer, ScanReferWithoutNames
from mcln_sparse.datasets.vigil3d import ViGiL3D

BENCHMARKS: tuple[Benchmark, ...] = (
    ScanRefer(),
    ScanReferWithoutNames(),
    Nr3D(),
    Sr3D(),
    Sr3D(name="sr3d+"),
    Multi3DRefer(),
    ViGiL3D(),
)


def find_dataset(wanted: str | Dataset, *defined: str | Dataset) -> Dataset:
    """A name means one of the data sets `defined` in a config, else a benchmark, else a store's own."""
    if isinstance(wanted, Dataset):
        return wanted
    known = (dataset for dataset in (*defined, *BENCHMARKS) if isinstance(dataset, Dataset))
    return next((dataset for dataset in known if dataset.name == wanted), None) or OwnDataset(name=wanted)
