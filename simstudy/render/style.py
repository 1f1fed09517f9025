"""How figures look, and one colour and marker for each method."""

import colorsys
import io
import itertools
import math
import tempfile
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from simstudy.render.table import one_line

if TYPE_CHECKING:
    from matplotlib.axis import Axis

#: Inches: the width of a page's text.
WIDTH = 7.2
DPI = 170
INK, GREY, PALE = "#222222", "#777777", "#E6E6E6"
#: Control, treated.
ARMS = ("#0072B2", "#D55E00")

_FONT = "simstudy"
_RC = {
    # A dollar sign in a label is a dollar sign.
    "text.parse_math": False,
    "font.family": [_FONT, "DejaVu Sans"],
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "figure.labelsize": 8,
    "legend.frameon": False,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": PALE,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    **{f"{axis}tick.major.{k}": v for axis in "xy" for k, v in (("size", 2.5), ("width", 0.6))},
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
}


@cache
def _register_font() -> tempfile.TemporaryDirectory[str]:
    """Offer Matplotlib the common letters of its own font as a font of their own.

    It cuts a font down for every PDF, which with the whole font takes about as long as the drawing,
    and makes a report of many figures a quarter slower.
    """
    from fontTools import subset
    from matplotlib import font_manager

    options = subset.Options(layout_features=[], legacy_kern=True, glyph_names=True)
    options.drop_tables += ["FFTM", "MATH", "GSUB", "GPOS", "GDEF"]
    cutter = subset.Subsetter(options)
    cutter.populate(unicodes=[*range(32, 256), *map(ord, "ψ−–†…≤≥")])
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    path = str(Path(folder.name, "common.ttf"))
    with subset.load_font(font_manager.findfont("DejaVu Sans"), options) as font:
        cutter.subset(font)
        font.save(path)
    entry = font_manager.FontEntry(fname=path, name=_FONT, size="scalable")
    font_manager.fontManager.ttflist.append(entry)
    return folder  # the cache keeps it until the process ends


class Look(NamedTuple):
    colour: str
    marker: str


# From the colour-blind-safe schemes of Okabe and Ito and of Paul Tol. No scheme keeps this many
# colours apart for every reader, so each has its own marker too.
_LOOKS = {
    ("aft_bart_np", "aiptw_aipcw"): Look("#0072B2", "o"),
    ("deepsurv", "gformula"): Look("#E69F00", "s"),
    ("rsf", "bj"): Look("#117733", "^"),
    ("bj_dl", "iptw_ipcw_km"): Look("#882255", "D"),
    ("aft_bart_sp", "aipcw"): Look("#88CCEE", "v"),
    ("cox", "km"): Look("#000000", "P"),
    ("aft_bart_np_ps", "gformula_pooled"): Look("#D55E00", "X"),
    ("tshee", "iptw_ipcw"): Look("#CC79A7", "<"),
    ("dr_dl", "iptw_bj"): Look("#332288", ">"),
    ("gaph", "ipcw_km"): Look("#44AA99", "p"),
    ("aft_weibull", "ipcw"): Look("#666666", "d"),
    ("aft_lognormal", "naive"): Look("#BBBBBB", "h"),
    ("aft_bcf", "iptw_km"): Look("#DDCC77", "*"),
    ("stack", "csf"): Look("#AA44DD", "H"),
}


def _spare_looks() -> Iterator[Look]:
    yield from _LOOKS.values()
    for k, look in enumerate(itertools.cycle(_LOOKS.values())):
        parts = colorsys.hls_to_rgb(k * 0.618034 % 1, (0.3, 0.45, 0.6)[k % 3], 0.55)
        yield Look("#" + bytes(round(255 * part) for part in parts).hex(), look.marker)


def looks(labels: Iterable[str]) -> dict[str, Look]:
    """A different look for each label. A built-in method has the same one in every report."""
    labels = list(labels)
    found: dict[str, Look] = {}
    for names, look in _LOOKS.items():
        found |= {name: look for name in names[::-1] if name in labels}
        if all(name in found for name in names):
            del found[names[1]]
    taken = set(found.values())
    spare = (look for look in _spare_looks() if look not in taken)
    return {label: found.get(label) or next(spare) for label in labels}


@dataclass(frozen=True)
class Figure:
    #: Of its files; lower-case letters, digits and hyphens.
    name: str
    title: str
    #: Draws on an empty matplotlib figure, which has this style and a constrained layout.
    draw: Callable[[Any], object]
    caption: str = ""
    #: Inches.
    height: float = 3.2
    width: float = WIDTH
    #: Whether the page shows only the title until it is clicked.
    folded: bool = False

    def render(self, formats: Sequence[str] = ("png", "pdf")) -> dict[str, bytes]:
        import matplotlib.figure
        import matplotlib.style

        files = {}
        with matplotlib.style.context(["default", _RC]), warnings.catch_warnings():
            # A script that the font lacks shows as boxes here, and in full in the tables.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            _register_font()
            figure = matplotlib.figure.Figure((self.width, self.height), DPI, layout="constrained")
            self.draw(figure)
            # Laid out once, rather than again for each format.
            if engine := figure.get_layout_engine():
                engine.execute(figure)
            figure.set_layout_engine(None)
            for kind in formats:
                buffer = io.BytesIO()
                undated = {"CreationDate": None} if kind == "pdf" else None
                figure.savefig(buffer, format=kind, metadata=undated)
                files[kind] = buffer.getvalue()
        return files


def short(text: str, most: int = 40) -> str:
    """A label that fits an axis. Its middle goes, since labels often differ only at the end."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def wrapped(text: str, width: int, lines: int = 3) -> str:
    return textwrap.fill(one_line(text), width, max_lines=lines, placeholder="…")


def tick(value: float) -> str:
    text = f"{value:z.6g}" if abs(value) < 1e5 else f"{value:.3g}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", "−")


def log_scale(axis: "Axis", most: int = 5) -> None:
    """Make an axis logarithmic, once its data are drawn. Matplotlib's labels need mathtext."""
    from matplotlib import ticker

    getattr(axis.axes, f"set_{axis.axis_name}scale")("log")  # type: ignore[attr-defined]
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high) - math.log10(low)
    if decades < 0.8:
        axis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 5, 10]))
    else:
        subs = (1, 2, 5) if 3 * decades <= most else (1, 3) if 2 * decades <= most else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=subs, numticks=most + 2))
    axis.set_major_formatter(lambda value, _: tick(value))
    axis.set_minor_locator(ticker.NullLocator())


def legend(figure: Any, entries: Mapping[str, Look], line: bool = False) -> None:
    """A legend above the panels."""
    from matplotlib.lines import Line2D

    handles = [
        Line2D([], [], color=colour, marker=marker, linestyle="-" if line else "")
        for colour, marker in entries.values()
    ]
    labels = [short(label) for label in entries]
    columns = _legend_columns(labels, figure.get_figwidth())
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, columnspacing=1.2)


def legend_height(labels: Iterable[str], width: float = WIDTH) -> float:
    """The inches to add to a figure's height for `legend`."""
    labels = [short(label) for label in labels]
    return 0.1 + 0.16 * math.ceil(len(labels) / _legend_columns(labels, width))


def _legend_columns(labels: Sequence[str], width: float) -> int:
    most = max(int(width / (0.45 + 0.06 * max(map(len, labels), default=0))), 1)
    return max(math.ceil(len(labels) / max(math.ceil(len(labels) / most), 1)), 1)
