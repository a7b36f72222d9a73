"""Plot frame time against scene size: python frames.py | python plot.py docs/images/scaling.png"""

import re
import sys

import matplotlib.pyplot as plt

SPHERE_TRIANGLES = 999_698

if __name__ == "__main__":
    report = sys.stdin.read()
    figure, axes = plt.subplots(figsize=(7.5, 4.2), layout="constrained")

    def series(pattern, column=0):
        rows = re.findall(rf"^{pattern} +([\d.]+) +([\d.]+)", report, re.MULTILINE)
        counts = [int(count.replace(",", "")) * SPHERE_TRIANGLES for count, *_ in rows]
        return counts, [float(times[column]) for _, *times in rows]

    for layout, color in (("wall", "C0"), ("field", "C2")):
        pattern = rf"{layout} of ([\d,]+)"
        axes.plot(*series(pattern), "o-", color=color, label=f"vastmesh, {layout}: into NumPy")
        axes.plot(*series(pattern, 1), ".--", color=color, label=f"vastmesh, {layout}: on the GPU")
    for peer, color in (("moderngl", "C1"), ("pygfx", "C3")):
        if f": {peer}" not in report:
            continue
        single = re.search(rf"^One mesh of a million triangles: {peer} +([\d.]+)", report, re.M)
        counts, times = series(rf"Wall of ([\d,]+): {peer}")
        axes.plot(
            [SPHERE_TRIANGLES, *counts], [float(single[1]), *times], "s-", color=color, label=peer
        )
    adapter = re.search(r"^== \w+: (.*),", report, re.MULTILINE)[1]
    axes.set(xscale="log", yscale="log", xlabel="Triangles in the scene", ylabel="ms a frame")
    axes.set_title(f"1080p on {adapter}")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    figure.savefig(sys.argv[1], dpi=110)
