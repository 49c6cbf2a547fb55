"""Cost against tenants, as a picture."""

from matplotlib.figure import Figure


def draw(points, path):
    """Points are (tenants, MiB, percent of a core)."""
    tenants, *series = zip(*points, strict=True)
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    figure.suptitle("An idle daemon, with claims and admission on (simulated tenants)")
    labels = ("Resident memory (MiB)", "CPU (% of a core)")
    for axes, values, label in zip(figure.subplots(1, 2), series, labels, strict=True):
        axes.plot(tenants, values, marker="o")
        axes.set(xlabel="Tenants", ylabel=label, ylim=(0, max(values) * 1.15))
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)
