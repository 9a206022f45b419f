"""A table and a plot of metrics that were measured over several seeds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from mcln_sparse.files import replacing
from mcln_sparse.tables import align_columns

Results = Mapping[str, Sequence[Mapping[str, float]]]
"""By label, the metrics of each seed."""
COSTS = ("epochs", "minutes")


def shared_metrics(results: Results) -> list[str]:
    runs = [metrics for seeds in results.values() for metrics in seeds]
    return [name for name in runs[0] if name != "score" and all(name in metrics for metrics in runs)]


def spread_table(results: Results) -> str:
    """Each cell is the mean ± the sample standard deviation."""
    names = shared_metrics(results)
    rows = [["config", *names]]
    for label, seeds in results.items():
        rows.append([label])
        for name in names:
            values = [metrics[name] for metrics in seeds]
            spread = f" ± {stdev(values):.1f}" if len(values) > 1 and name not in COSTS else ""
            rows[-1].append(f"{fmean(values):.1f}{spread}")
    return align_columns(rows)


def plot_spread(path: Path, results: Results) -> None:
    """A panel for each metric: a bar for the mean, and a dot for each seed."""
    from matplotlib.figure import Figure

    names = [name for name in shared_metrics(results) if name not in COSTS]
    figure = Figure(figsize=(2 + 2 * len(names), 1 + 0.35 * len(results)), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, names, strict=True):
        for row, seeds in enumerate(results.values()):
            values = [metrics[name] for metrics in seeds]
            panel.barh(row, fmean(values), color="#9db8d9")
            panel.plot(values, [row] * len(values), ".", color="#14365c")
        panel.set(title=name, xlabel="%")
    panels[0].set_yticks(range(len(results)), list(results))
    panels[0].invert_yaxis()
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
