"""Draws each row's ratio as a bar."""

BAR, LOSING, INK = "#2a6f97", "#c1553b", "#333333"


def draw(bars, machine, path):
    """`bars` holds a name and a ratio for each row."""
    from matplotlib import figure, ticker

    names, ratios = zip(*reversed(bars), strict=True)
    chart = figure.Figure(figsize=(9, 0.25 * len(names) + 1.2), layout="constrained")
    axes = chart.add_subplot(xscale="log", ylim=(-0.8, len(names) - 0.2))
    colours = [BAR if ratio >= 1 else LOSING for ratio in ratios]
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours, height=0.65)
    for row, ratio in enumerate(ratios):
        place = (max(ratio, 1), row)
        axes.annotate(
            f"{ratio:.2f}×", place, (5, 0), textcoords="offset points", va="center", size=8
        )
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.set_xlim(min(*ratios, 1) / 1.15, max(ratios) * 1.4)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Speed as a multiple of the fastest peer's", size=9)
    chart.suptitle(machine, size=9)
    chart.savefig(path, dpi=110)
