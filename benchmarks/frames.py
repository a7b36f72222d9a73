"""Frame times at 1080p, into NumPy, beside the peers. Each timed picture is checked."""

from functools import partial

import numpy as np
import peers
import scenes
from harness import (
    baked,
    check_view,
    checked_overlap,
    covered,
    gpu_ms,
    main,
    median_ms,
    overlap,
    show,
    side_by_side_ms,
)

import vastmesh as vm


def time_vastmesh(label, renderer, scene, camera, outputs, **options):
    """Return what was timed, and the pixels covered at step 0 by the source triangles."""
    for step in range(0, 126, 9):
        renderer.render(scene, camera(step), outputs, **options)
    cameras = [camera(step) for step in range(126)]

    def draw(step):
        renderer.render(scene, cameras[step % 126], outputs, **options)

    total = median_ms(draw, seconds=1)
    stages, stats = gpu_ms(renderer, scene, cameras[:9], outputs, **options)
    exact = covered(renderer, scene, cameras[0])
    color = renderer.render(scene, cameras[0], outputs, **options).color
    match = checked_overlap(color, scene, exact)
    show(label, total, stages.pop("total", 0.0), f"{stats.triangles:,}", f"{match:.3f}")
    print("      ", ", ".join(f"{name} {ms:.3f}" for name, ms in stages.items()))
    return draw, exact


def time_peers(label, mesh, transforms, camera, exact, own):
    normals, cameras = peers.vertex_normals(mesh), [camera(step) for step in range(126)]
    for peer in peers.INSTALLED:
        draw = peer(mesh, transforms, camera().size, normals)
        match = overlap(draw(camera())[..., :3].any(axis=-1), exact)
        assert match > 0.97, (peer.__name__, match)
        own_ms, total = side_by_side_ms(own, lambda step, draw=draw: draw(cameras[step % 126]))
        ratio = f"{total / own_ms:.3g}× {own_ms:.3g}"
        show(f"{label}: {peer.__name__}", total, "", "", f"{match:.3f}", ratio)


def header():
    show("", "ms", "GPU ms", "triangles", "overlap", "slower by")


def wall(is_small, with_peers=True):
    header()
    count = 25 if is_small else 1000
    transforms, camera = scenes.wall(count)
    scene, label = scenes.scene_of(scenes.sphere_asset(), transforms), f"Wall of {count:,}"
    with vm.Renderer() as renderer:
        time_vastmesh(f"{label}, colour and depth", renderer, scene, camera, ("color", "depth"))
        time_vastmesh(
            f"{label}, the same at max_error=0",
            renderer,
            scene,
            camera,
            ("color", "depth"),
            max_error=0,
        )
        own, exact = time_vastmesh(f"{label}, colour", renderer, scene, camera, "color")
        if with_peers:
            time_peers(label, vm.bumpy_sphere(), transforms, camera, exact, own)


def wall_alone(is_small):
    wall(is_small, with_peers=False)


def checked_spheres(renderer, scene, transforms, camera):
    """Check that what is drawn lies within a pixel of its sphere, which may be smaller than one.

    Returns the pixels covered, as a share of those at a quarter of the error.
    """
    frame = renderer.render(scene, camera, ("depth", "position", "instance"))
    hit = frame.instance >= 0
    radii = np.linalg.norm(frame.position[hit] - transforms[frame.instance[hit], :3, 3], axis=1)
    off_px = (np.abs(radii - 1) - 0.05) * camera.K[1, 1] / frame.depth[hit]
    cover = hit.sum() / covered(renderer, scene, camera, 0.25).sum()
    assert np.quantile(off_px, 0.999) <= 1 and cover > 0.5, (off_px.max(), cover)
    return cover


def scaling(is_small):
    """From 10⁷ to 10¹² triangles in view."""
    show("", "ms", "GPU ms", "triangles", "instances", "cover")
    with vm.Renderer() as renderer:
        for layout in (scenes.wall, scenes.field):
            for count in 10 ** np.arange(1, 4 if is_small else 7):
                transforms, camera = layout(count)
                scene, cameras = (
                    scenes.scene_of(scenes.sphere_asset(), transforms),
                    list(map(camera, range(40))),
                )
                for warming in cameras[::4]:
                    renderer.render(scene, warming)
                total = median_ms(
                    lambda i, s=scene, c=cameras: renderer.render(s, c[i % 40]), seconds=0.2
                )
                stages, stats = gpu_ms(renderer, scene, cameras[:9])
                if count <= 1000:
                    check_view(renderer, scene, cameras[0])
                cover = checked_spheres(renderer, scene, transforms, cameras[0])
                show(
                    f"{layout.__name__} of {count:,}",
                    total,
                    stages.pop("total", 0.0),
                    f"{stats.triangles:,}",
                    stats.instances,
                    f"{cover:.0%}",
                )
                print("      ", ", ".join(f"{name} {ms:.3f}" for name, ms in stages.items()))


def small(is_small):
    """Scenes that fixed-function hardware was made for; colour only."""
    header()

    def outside(step=0):
        return vm.Camera.look_at((2 + 0.002 * step, 1.5, 2.6), (0, 0, 0), fov_y=55)

    def inside(step=0):
        return vm.Camera.look_at((1 + 0.002 * step, 0.2, 5), (0, -0.5, 0), fov_y=70)

    cases = [
        ("Box of 972 triangles", scenes.box(9), outside),
        ("Room of 492 triangles", scenes.room(), inside),
        ("One mesh of a million triangles", vm.bumpy_sphere(), scenes.wall(1)[1]),
    ]
    with vm.Renderer() as renderer:
        for label, mesh, camera in cases:
            own, exact = time_vastmesh(label, renderer, scenes.scene_of(mesh), camera, "color")
            if mesh.triangle_count > 1000:
                time_vastmesh(
                    f"{label}, baked",
                    renderer,
                    scenes.scene_of(scenes.sphere_asset()),
                    camera,
                    "color",
                )
            time_peers(label, mesh, np.eye(4)[None], camera, exact, own)


def textured(is_small):
    """The same triangles plain, with a 2,048² texture, and with an alpha mask as well."""
    show("", "GPU ms", "ratio", "triangles")
    sphere, waves = vm.bumpy_sphere(250), np.sin(np.arange(2048) / 16)
    uvs = np.stack(np.meshgrid(*[np.linspace(0, 1, 250)] * 2), axis=-1).reshape(-1, 2)
    image = np.random.default_rng(0).integers(0, 256, (2048, 2048, 4), np.uint8)
    image[..., 3] = 255 * (np.outer(waves, waves) < 0.4)
    materials = {
        "plain": vm.Material(),
        "textured": vm.Material(base_color_texture=vm.Texture(image)),
        "masked": vm.Material(base_color_texture=vm.Texture(image), alpha_cutoff=0.5),
    }
    assets = {
        name: baked(f"sphere-{name}", partial(vm.Mesh, sphere, uvs=uvs, material=material))
        for name, material in materials.items()
    }
    with vm.Renderer() as renderer:
        for count in (1, 25 if is_small else 400):
            transforms, camera = scenes.wall(count)
            walls = [scenes.scene_of(asset, transforms) for asset in assets.values()]
            cameras = [camera(step) for step in range(3 if is_small else 25)]
            # They take turns, since a GPU's clock drifts.
            turns = [[gpu_ms(renderer, wall, cameras) for wall in walls] for _ in range(7)]
            times = np.median([[stages["total"] for stages, _ in turn] for turn in turns], axis=0)
            for wall in walls:
                check_view(renderer, wall, cameras[0])
            for name, ms, (_, stats) in zip(assets, times.tolist(), turns[-1], strict=True):
                show(f"Wall of {count}, {name}", ms, ms / times[0], f"{stats.triangles:,}")


if __name__ == "__main__":
    main(__doc__, wall, scaling, small, textured, also=[wall_alone])
