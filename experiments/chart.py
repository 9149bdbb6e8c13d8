"""Plot quality against latency and storage, and circle the Pareto frontier."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

COLOURS = ("#999999", "#56b4e9", "#0072b2", "#009e73", "#e69f00", "#d55e00", "#000000")
MARKERS = "osD^v*1234PX"
RING = {"marker": "o", "markersize": 15, "color": "black", "fillstyle": "none", "mew": 0.7}


class Setup(NamedTuple):
    search: str
    storage: str
    size: float  # bytes a document
    ndcg: float
    milliseconds: float

    @property
    def costs(self) -> tuple[float, float, float]:
        return self.size, -self.ndcg, self.milliseconds


def find_pareto_frontier(setups: Sequence[Setup]) -> list[Setup]:
    def dominates_setup(one: Setup, other: Setup) -> bool:
        pairs = zip(one.costs, other.costs, strict=True)
        return one.costs != other.costs and all(a <= b for a, b in pairs)

    return [setup for setup in setups if not any(dominates_setup(other, setup) for other in setups)]


def draw_chart(setups: Sequence[Setup], title: str, file: Path) -> None:
    colours = dict(zip(dict.fromkeys(s.storage for s in setups), COLOURS, strict=False))
    markers = dict(zip(dict.fromkeys(s.search for s in setups), MARKERS, strict=False))
    best, chart = find_pareto_frontier(setups), Figure((11, 6.5), layout="constrained")
    latency, storage = chart.subplots(1, 2, sharey=True)
    for setup in setups:
        style = {"marker": markers[setup.search], "color": colours[setup.storage], "markersize": 8}
        for axes, x in ((latency, setup.milliseconds), (storage, setup.size / 1000)):
            axes.plot(x, setup.ndcg, **style)
            if setup in best:
                axes.plot(x, setup.ndcg, **RING)
    for axes, label in ((latency, "Query p50 with encoding, ms"), (storage, "kB a document")):
        axes.set(xscale="log", xlabel=label)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.grid(alpha=0.25)
    latency.set_ylabel("NDCG@10")
    keys = [
        *(Line2D([], [], color=colour, lw=6, label=name) for name, colour in colours.items()),
        Line2D([], [], ls="", label="undominated", **RING),
        *(Line2D([], [], ls="", marker=m, color="black", label=s) for s, m in markers.items()),
    ]
    chart.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False)
    chart.suptitle(title)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "frontier"}):
        chart.savefig(file, metadata={"Date": None, "Creator": None})
