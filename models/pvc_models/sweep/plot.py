"""A sweep's picture: the score against latency, RAM and flash."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter, PercentFormatter, StrMethodFormatter

from pvc_models.sweep.outcomes import Outcome, best
from pvc_models.training.plots import save_figure

_COSTS = (
    ("latency_ms", "latency (ms, modelled)", 1),
    ("ram", "RAM (KiB)", 1024),
    ("flash", "flash (KiB)", 1024),
)
_BEST, _FITS, _OVER = "#f2b134", "#8ec1e6", "#e6e6e6"
_LEGEND_COLUMNS = 3


def draw_sweep(outcomes: list[Outcome], scored_by: str, title: str, path: Path) -> None:
    scored = [outcome for outcome in outcomes if outcome.score is not None]
    winner = best(scored, scored_by)
    colours = [_BEST if one is winner else _FITS if one.fits else _OVER for one in scored]
    scores = [outcome.score or 0.0 for outcome in scored]
    figure = Figure((13, 4.6 + 0.25 * len(scored) / _LEGEND_COLUMNS), layout="constrained")
    figure.suptitle(
        f"{title}. Gold is the best that fits; grey is over a budget.", parse_math=False
    )
    panels = figure.subplots(1, len(_COSTS), sharey=True)
    for axes, (field, label, unit) in zip(panels, _COSTS, strict=True):
        costs = [getattr(outcome, field) / unit for outcome in scored]
        axes.scatter(costs, scores, 190, colours, edgecolors="grey", zorder=2)
        for number, place in enumerate(zip(costs, scores, strict=True), 1):
            axes.annotate(str(number), place, ha="center", va="center", fontsize=8)
        axes.set(xscale="log", xlabel=label)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(LogFormatter())
        axes.grid(alpha=0.3, which="both")
    panels[0].set_ylabel(f"int8 {scored_by}, held out")
    if scored_by == "accuracy":
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    keys = [
        Line2D([], [], color=colour, marker="o", linestyle="", label=f"{number}  {outcome.name}")
        for number, (outcome, colour) in enumerate(zip(scored, colours, strict=True), 1)
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=_LEGEND_COLUMNS, frameon=False)
    save_figure(figure, path)
