"""Each shifted batch's estimated error rate against its true one."""

from typing import Any

_FAMILIES = {
    "seen": ("like CUPID's copies", "o", "#0072b2"),
    "unseen": ("unknown families", "^", "#e69f00"),
    "real": ("real shifts", "s", "#000000"),
}


def error_rates(figures: dict[str, Any]) -> Any:
    """For the first seed of every problem."""
    from matplotlib.figure import Figure

    batches = [batch for runs in figures.values() for batch in runs[0]["batches"].values()]
    picture = Figure(figsize=(9, 4.4), layout="constrained")
    titles = {"risk": "mean risk", "ATC, entropy": "ATC"}
    for ax, method in zip(picture.subplots(1, 2, sharey=True), titles, strict=True):
        ax.axline((0, 0), slope=1, color="grey", linewidth=1)
        for family, (label, marker, colour) in _FAMILIES.items():
            own = [batch for batch in batches if batch["family"] == family]
            x, y = ([batch[name] for batch in own] for name in ("true", method))
            ax.scatter(x, y, s=18, marker=marker, color=colour, alpha=0.75, label=label)
        ax.set(title=titles[method], xlabel="true error rate", xlim=(0, 0.9), ylim=(0, 0.9))
    picture.axes[0].set_ylabel("estimate without labels")
    picture.axes[0].legend(frameon=False)
    return picture
