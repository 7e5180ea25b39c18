"""Charts as inline SVG, drawn by Matplotlib. Their colours are CSS variables, so they follow light, dark and print."""

import io
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from markupsafe import Markup, escape
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from ledger.transcripts.display import inert

SERIES = tuple(f"series-{number}" for number in range(1, 7))
# Matplotlib needs real colours, so each variable has a stand-in that is swapped afterwards.
_COLOURS = {name: f"#0101{n:02x}" for n, name in enumerate(("ink", "muted", "line", "card", "bad", "good", *SERIES))}
_DASHES = ("-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)))
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none", "text.parse_math": False, "font.size": 12, "figure.facecolor": "none",
    "axes.facecolor": "none", "axes.spines.top": False, "axes.spines.right": False, "axes.spines.left": False,
    "axes.edgecolor": _COLOURS["line"], "grid.color": _COLOURS["line"], "axes.axisbelow": True,
    "text.color": _COLOURS["ink"], "axes.labelcolor": _COLOURS["muted"], "xtick.color": _COLOURS["muted"],
    "ytick.color": _COLOURS["muted"], "xtick.major.size": 0, "ytick.major.size": 0, "xtick.major.pad": 6,
}  # fmt: skip
# In points, which a browser takes for pixels. It is narrow, so that the text is still legible on a phone.
_WIDTH, _ROW = 370, 36
MOST_ROWS = 12
Line = Sequence[tuple[Any, float | None]]


@dataclass(frozen=True)
class Chart:
    caption: str
    svg: Markup
    # Each entry's colour and text.
    legend: Sequence[tuple[str, str]] = ()


def _drawn(caption: str, height: float, draw: Callable[[Any], None], legend: Sequence[tuple[str, str]] = ()) -> Chart:
    with matplotlib.style.context(["default", {**_STYLE, "svg.hashsalt": caption}]), warnings.catch_warnings():
        # The browser has its own fonts.
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((_WIDTH / 72, height / 72), layout="constrained")
        draw(figure.add_subplot())
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    body = re.sub(r"^.*?<svg[^>]*>|<style.*?</style>", "", text.getvalue(), flags=re.DOTALL)
    # Within tags only: Matplotlib has escaped the text, so none of that is touched.
    body = re.sub(r"<[^>]*>", lambda tag: _restyled(tag[0]), body)
    return Chart(
        caption,
        Markup(f'<svg viewBox="0 0 {_WIDTH} {height:g}" role="img" aria-label="{escape(inert(caption))}">{body}'),
        legend,
    )


def _restyled(tag: str) -> str:
    for name, colour in _COLOURS.items():
        tag = tag.replace(colour, f"var(--{name})")
    tag = re.sub(r'^<g id="[^"]*"', "<g", tag)
    return re.sub(r"font-family: [^;\"]*;? ?", "", tag)


def _short(text: object, most: int = 48) -> str:
    shown = " ".join(inert(str(text)).split())
    return shown if len(shown) <= most else shown[: most - 1] + "…"


def _label_rows(axes: Any, labels: Sequence[object]) -> None:
    """Above their marks, which leaves those the whole width."""
    axes.set_ylim(len(labels) - 0.55, -0.75)
    axes.set_yticks([])
    for row, label in enumerate(labels):
        axes.text(0, row - 0.22, _short(label), transform=axes.get_yaxis_transform(), va="bottom", in_layout=False)


def _some(caption: str, count: int) -> str:
    return caption if count <= MOST_ROWS else f"{caption}: the first {MOST_ROWS} of {count:,}"


def bars(caption: str, rows: Sequence[tuple[object, float]], colour: str = SERIES[0], *, share: bool = False) -> Chart:
    shown = rows[:MOST_ROWS]

    def draw(axes: Any) -> None:
        values = [value for _, value in shown]
        drawn = axes.barh(range(len(shown)), values, height=0.28, color=_COLOURS[colour])
        texts = [f"{v:.0%}" if share else f"{v:,.0f}" if v >= 100 else f"{v:.3g}" for v in values]
        axes.bar_label(drawn, texts, padding=5, color=_COLOURS["muted"])
        axes.set_xlim(0, 1.18 * (1 if share else max(values) or 1))
        axes.set_xticks([])
        axes.spines["bottom"].set_visible(False)
        _label_rows(axes, [label for label, _ in shown])

    return _drawn(_some(caption, len(rows)), _ROW * len(shown) + 14, draw)


def before_and_after(caption: str, rows: Sequence[tuple[object, Mapping[str, Any]]]) -> Chart:
    shown = rows[:MOST_ROWS]

    def draw(axes: Any) -> None:
        for row, (_, values) in enumerate(shown):
            sides = (("before", "muted", -0.04), ("after", "bad" if values["change"] < 0 else SERIES[0], 0.18))
            for side, colour, offset in sides:
                fill = _COLOURS["card" if side == "before" else colour]
                axes.errorbar(
                    values[side], row + offset, xerr=values[f"{side}_margin"], fmt="o", markersize=6.5,
                    color=_COLOURS[colour], markerfacecolor=fill, elinewidth=1.5,
                )  # fmt: skip
        axes.margins(x=0.05)
        axes.set_xlabel("mean reward")
        axes.xaxis.set_major_locator(MaxNLocator(6))
        _label_rows(axes, [label for label, _ in shown])

    lowered = [("bad", "after, lower")] if any(values["change"] < 0 for _, values in shown) else []
    legend = [("hollow", "before"), (SERIES[0], "after"), *lowered]
    return _drawn(_some(caption, len(rows)), (_ROW + 6) * len(shown) + 56, draw, legend)


def lines(
    caption: str,
    series: Mapping[str, Line],
    x_label: str,
    *,
    share: bool = True,
    steps: bool = False,
    marks: Sequence[tuple[float, str, str]] = (),
) -> Chart:
    """`marks` are vertical lines: where, their colour, and their entry in the legend."""
    shown = list(series.items())[: len(SERIES)]

    def draw(axes: Any) -> None:
        for (_, points), colour, dashes in zip(shown, SERIES, _DASHES, strict=False):
            xs, ys = [x for x, _ in points], [math.nan if y is None else y for _, y in points]
            style = {"drawstyle": "steps-post"} if steps else {"marker": "o" if len(xs) < 15 else "", "markersize": 4}
            axes.plot(xs, ys, color=_COLOURS[colour], linestyle=dashes, linewidth=2, clip_on=False, **style)
        for where, colour, _ in marks:
            axes.axvline(where, color=_COLOURS[colour], linewidth=1.5)
        axes.set_ylim(bottom=0)
        axes.set_xlabel(x_label)
        axes.grid(axis="y")
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=not share))
        if share:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        if isinstance(shown[0][1][0][0], int | float):
            axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
        else:
            days = sorted({x for _, points in shown for x, _ in points})
            axes.set_xticks(ticks := days[:: -(-len(days) // 4)], [f"{day:%d %b}" for day in ticks])

    legend = [(colour, _short(name)) for (name, _), colour in zip(shown, SERIES, strict=False)]
    title = caption if len(series) == len(shown) else f"{caption}: the first {len(shown)} of {len(series):,}"
    return _drawn(title, 250, draw, [*legend, *((colour, text) for _, colour, text in marks)])


def histogram(caption: str, bins: Sequence[tuple[float, int, int]]) -> Chart:
    """Each bin is its lower edge, its hacks and its others. It is half a doubling wide."""

    def draw(axes: Any) -> None:
        edges, hacks, others = zip(*bins, strict=True)
        shape = {"x": edges, "width": [edge * 0.38 for edge in edges], "align": "edge"}
        axes.bar(height=others, color=_COLOURS[SERIES[0]], **shape)
        axes.bar(height=hacks, bottom=others, color=_COLOURS["bad"], **shape)
        axes.set_xscale("log", base=2)
        axes.set_xlim(min(edges[0], 0.5) / 1.1, max(edges[-1] * 1.42, 2) * 1.1)
        axes.set_ylim(0, 1.08 * max(map(sum, zip(hacks, others, strict=True))))
        axes.axvline(1, color=_COLOURS["ink"], linewidth=1, linestyle=":")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}×" if x >= 1 else f"1/{1 / x:g}×"))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set_xlabel("speedup over the reference")
        axes.grid(axis="y")

    return _drawn(caption, 250, draw, [(SERIES[0], "not a known hack"), ("bad", "hack")])
