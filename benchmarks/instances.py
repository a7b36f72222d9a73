"""Culling, editing and drawing many instances, and meshes that were never baked."""

import time
from statistics import fmean

import numpy as np
import peers
import scenes
from harness import main, median_ms, show

import vastmesh as vm

TINY = (64, 64)


def cull(is_small):
    count = 10**6 if is_small else 10**7
    transforms = scenes.placed_at(np.random.default_rng(0).uniform(-1000, 1000, (count, 3)))
    culler = vm.InstanceCuller([[-1] * 3, [1] * 3], transforms)
    settings = vm.CullSettings(3000, fade_start=2500, density=0.9, lod_distances=[300, 900, 1800])
    for label, eye in (("from inside", (0, 0, 1)), ("from outside", (0, 0, 2200))):
        camera = vm.Camera.look_at(eye, (0, 0, 0))
        times = [culler.cull(camera, settings, timings=True).gpu_ms for _ in range(15)]
        survivors = culler.cull(camera, settings).offsets[-1]
        show(
            f"Cull and bin {count:,} {label}, GPU ms",
            float(np.median(times)),
            f"{survivors:,} left",
        )


def edit(is_small):
    """The call, then what it adds to the next frame, as means: some edits pay for earlier ones."""
    random, mesh = np.random.default_rng(0), scenes.box(1)
    transforms = scenes.placed_at(random.uniform(1, 1000, (10**6, 3)))
    camera = vm.Camera.look_at((-9, -9, -9), (-10, -10, -10), size=TINY)  # away from them all
    with vm.Renderer() as renderer:
        scene = scenes.scene_of(mesh, transforms)
        (batch,) = scene.batches
        frame_ms = median_ms(lambda _: renderer.render(scene, camera))
        moved = transforms[::10].copy()
        chosen = [random.choice(batch.ids, len(moved), replace=False) for _ in range(40)]
        show("", "call ms", "upload ms")
        for label, count, action in (
            ("Move the same 100,000", 40, lambda _: batch.update(chosen[0], moved)),
            ("Move another 100,000 each time", 40, lambda i: batch.update(chosen[i], moved)),
            (
                "Add a million",
                10,
                lambda _: (scene.remove(scene.batches[0]), scene.add(mesh, transforms)),
            ),
        ):
            calls, frames = [], []
            for step in range(-2, count):
                start = time.perf_counter()
                action(step)
                middle = time.perf_counter()
                renderer.render(scene, camera)
                calls.append(middle - start)
                frames.append(time.perf_counter() - middle)
            show(label, 1e3 * fmean(calls[2:]), 1e3 * fmean(frames[2:]) - frame_ms)


def many(is_small):
    """Whole frames of a small image, which are mostly host time."""
    transforms, camera = scenes.wall(10_000, (640, 360))
    sphere, cube, view = scenes.sphere_asset(), scenes.box(1), camera()
    show("", "frame ms", "GPU ms", "ratio")
    with vm.Renderer() as renderer:
        for kind, content in (("meshes", lambda: vm.Mesh(cube)), ("batches", lambda: sphere)):
            first = None
            for count in (1, 10_000):
                scene = vm.Scene()
                for part in np.split(transforms, count):
                    scene.add(content(), part)
                total = median_ms(lambda _, scene=scene: renderer.render(scene, view, "instance"))
                frame = renderer.render(scene, view, "instance", timings=True)
                assert len(np.unique(frame.instance)) > 9000
                first = first or total
                show(
                    f"10,000 instances as {count:,} {kind}",
                    total,
                    frame.stats.gpu_ms.get("total", 0.0),
                    total / first,
                )


def first_image(is_small):
    """A million triangles, from arrays to the first 1080p image of a renderer that is warm."""
    source, camera = vm.bumpy_sphere(), scenes.wall(1)[1]()
    vertices, faces = np.array(source.vertices), np.array(source.faces)
    with vm.Renderer() as renderer:
        own = median_ms(
            lambda _: renderer.render(scenes.scene_of(vm.Mesh(vertices, faces)), camera, "color")
        )
    show("vastmesh, ms", own)
    if peers.pygfx in peers.INSTALLED:
        total = median_ms(
            lambda _: peers.pygfx(source, np.eye(4)[None], camera.size)(camera), warm=1
        )
        show("pygfx, ms", total, f"{total / own:.3g}×")


if __name__ == "__main__":
    main(__doc__, cull, edit, many, first_image)
