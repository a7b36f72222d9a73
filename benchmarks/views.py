"""Views a second from `render_many` around a large scan. Each run has new cameras."""

import time

import numpy as np
import scenes
from harness import main, show

import vastmesh as vm

CASES = [
    ((128, 128), ("color", "depth"), 10_000),
    ((1920, 1080), ("color", "depth"), 1000),
]


def batches(is_small):
    asset = scenes.scan_asset(is_small)
    scene = scenes.scene_of(asset)
    show(f"{asset.triangle_count:,} triangles", "cold", "second", "third", "passes")
    with vm.Renderer() as renderer:
        for size, outputs, count in CASES:
            count, rates = max(count // 200, 1) if is_small else count, []
            for seed in range(3):
                cameras, passes = scenes.around(asset.bounds, count, size, seed), 0
                start = time.perf_counter()
                for frame in renderer.render_many(scene, cameras, outputs):
                    passes += frame.stats.passes
                rates.append(count / (time.perf_counter() - start))
            name = outputs[-1]
            image, alone = frame.images[name], renderer.render(scene, cameras[-1], name)
            assert len(np.unique(image[::8, ::8])) > 10
            assert np.array_equal(image, alone.images[name])
            show(f"{size[0]} × {size[1]}, {' and '.join(outputs)}", *rates, passes / count)
        pages = renderer.stats.pages
        show("Budget, resident MiB", pages.budget_bytes >> 20, pages.resident_bytes >> 20)


if __name__ == "__main__":
    main(__doc__, batches)
