"""How pictures at max_error=1 differ from full detail, and two kinds of file that strain a budget.

docs/quality.md explains the columns. Run one entry at a time: a bake's process starts with the
peak memory of its parent.
"""

import io
import math
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import flip_evaluator
import numpy as np
import trimesh
from bake_scale import in_new_process, measure
from harness import FOLDER, MODELS, files_in, main, show
from meshes import write_pebbles_glb
from PIL import Image, ImageDraw
from scenes import scene_of
from scipy import ndimage
from scipy.spatial.transform import Rotation

import vastmesh as vm
from vastmesh.asset.textures.restoring import read_level
from vastmesh.core.color import linear_from_srgb, srgb_from_linear
from vastmesh.formats import read_model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import hard_meshes
from support.coverage import DIRECTIONS, all_round, covers, drawn_cut
from support.fidelity import Source, views_of
from support.gltf import Gltf
from support.rendering import ray_cast

PICTURES = FOLDER / "quality"
ATLAS_SIDE = 8192


def bands(points):
    """Colours that change about thirty times across the points."""
    phases = (points - points.min(axis=0)) * (30 / np.ptp(points, axis=0).max())
    return (140 + 100 * np.sin(phases + 2 * np.sin(phases[:, [1, 2, 0]]))).astype(np.uint8)


def painted(mesh, uvs, side=2048):
    """Give a mesh an atlas like a scan's: continuous on the surface, a patchwork in the image."""
    image = Image.new("RGB", (side, side))
    draw, colors = ImageDraw.Draw(image), bands(mesh.vertices[mesh.faces].mean(axis=1))
    for corners, color in zip(uvs[mesh.faces].reshape(-1, 6) * side, colors.tolist(), strict=True):
        draw.polygon(corners.tolist(), tuple(color))
    texels = np.asarray(image)
    _, nearest = ndimage.distance_transform_edt(~texels.any(axis=2), return_indices=True)
    material = vm.Material(base_color_texture=vm.Texture(texels[tuple(nearest)]))
    return vm.Mesh(mesh.vertices, mesh.faces, normals=mesh.normals, uvs=uvs, material=material)


def own_model(path):
    """Return a glTF as it is, with its parts. A scan that has lost its atlas gets a painted one."""
    if path.suffix.lower() in (".gltf", ".glb"):
        return path
    mesh = vm.read_mesh(path)
    is_textured = mesh.material and mesh.material.base_color_texture
    return mesh if mesh.uvs is None or is_textured else painted(mesh, mesh.uvs)


def islands():
    mesh = hard_meshes.atlas(hard_meshes.rock(6), cells=30)
    tiles, within = np.divmod(mesh.uvs, 1)
    side = math.isqrt(int(tiles.max())) + 1
    return painted(mesh, (np.column_stack(np.divmod(tiles[:, 0], side)) + within) / side)


def leaf_cards():
    """Quads that an alpha mask cuts to the shape of a leaf."""
    mesh, (y, x) = hard_meshes.foliage(), np.mgrid[-1:1:128j, -1:1:128j]
    alpha = 255 * (np.abs(x) < 0.6 * (1 - y * y))
    image = np.uint8(np.dstack([60 + 40 * x, 150 + 60 * y, 40 + 0 * x, alpha]))
    material = vm.Material(base_color_texture=vm.Texture(image), alpha_cutoff=0.5)
    uvs = np.tile(hard_meshes.sheet(2).vertices[:, :2], (mesh.triangle_count // 2, 1))
    return vm.Mesh(mesh.vertices, mesh.faces, uvs=uvs, material=material)


def rock(place=0.0, colored=False):
    mesh = hard_meshes.rock(6)
    colors = bands(mesh.vertices) if colored else None
    return vm.Mesh(mesh.vertices + place, mesh.faces, colors=colors)


SOURCES = {
    **{path.stem: partial(own_model, path) for path in MODELS},
    "leaves": hard_meshes.foliage,
    "leaves of 18 triangles": lambda: hard_meshes.foliage(3000, 3),
    "masked leaves": leaf_cards,
    "UV islands": islands,
    "vertex colours": lambda: rock(colored=True),
    "rock in ECEF": lambda: rock(np.array([4.2e6, 1.7e5, 4.8e6])),
    "flat-shaded soup": lambda: hard_meshes.flat_shaded(hard_meshes.rock(5)),
    "machine part": hard_meshes.machine_part,
    "perforated sheet": hard_meshes.perforated_sheet,
    "loose parts": lambda: hard_meshes.loose_parts(2000),
    "plane with screws": hard_meshes.plane_with_screws,
}
FRAMED = {"plane with screws": [[-0.5, -0.5, 0], [0.5, 0.5, 0]]}
VIEW_COUNTS = {512: 2, 128: 6, 32: 16}
"""For each side of the picture. Far views are many, so that they too give thousands of pixels."""
LEAF_VIEW_COUNTS = VIEW_COUNTS | {16: 16, 8: 32}


def flip(reference, frame):
    """Return FLIP's error at every pixel."""
    images = (each.color[..., :3] / np.float32(255) for each in (reference, frame))
    return flip_evaluator.evaluate(*images, "LDR", applyMagma=False)[0][..., 0]


def half_a_pixel_aside(camera):
    intrinsics = camera.K.copy()
    intrinsics[0, 2] += 0.5
    return vm.Camera.from_opencv(intrinsics, camera.world_to_camera, size=camera.size)


def compare(renderer, scene, source, cameras, label):
    errors, shifted, counts, findings = [], [], [], []
    for camera in cameras:
        aside = renderer.render(scene, half_a_pixel_aside(camera), max_error=0)
        # A frame that has to load pages counts the triangles of each of its passes.
        *_, full, cut = (renderer.render(scene, camera, max_error=e) for e in (1, 0, 0, 1))
        covered = np.isfinite(full.depth) | np.isfinite(cut.depth)
        error = flip(full, cut)
        if not errors:
            gray = np.repeat(np.uint8(255 * error)[..., None], 3, axis=2)
            pictures = np.hstack([full.color[..., :3], cut.color[..., :3], gray])
            Image.fromarray(pictures).save(PICTURES / f"{label}.png")
        errors.append(error[covered])
        shifted.append(flip(full, aside)[covered])
        counts.append((full.stats.triangles, cut.stats.triangles))
        findings.append(source.compare(renderer, scene, camera))
    distances = np.concatenate([each.distances_px for each in findings])
    _, covered, source_covered, gaps, parts, lost = zip(*findings, strict=True)
    show(
        label,
        *(f"{np.concatenate(values).mean():.3f}" for values in (errors, shifted)),
        f"{(distances <= 1).mean():.2%}",
        f"{distances.max():.2f}",
        f"{sum(gaps) / sum(source_covered):.2%}",
        f"{sum(lost)}/{sum(parts)}",
        f"{sum(covered) / sum(source_covered):.1%}",
        *(f"{count:,.0f}" for count in np.mean(counts, axis=0)),
    )


def detail(is_small):
    PICTURES.mkdir(parents=True, exist_ok=True)
    headings = "FLIP|of ½ px|in 1 px|worst px|gaps|parts lost|cover|triangles 0|triangles 1"
    show("mesh, side of the picture", *headings.split("|"))
    with vm.Renderer("256MiB", trace=False) as renderer, tempfile.TemporaryDirectory() as folder:
        for name, make in SOURCES.items():
            model = make()
            asset = vm.bake(model, Path(folder, f"{name}.vmesh"))
            with warnings.catch_warnings(action="ignore"):  # that a Mesh has only one material
                source = Source(model if isinstance(model, vm.Mesh) else vm.read_mesh(model))
            scene = scene_of(asset)
            for side, count in (LEAF_VIEW_COUNTS if "leaves" in name else VIEW_COUNTS).items():
                cameras = views_of(FRAMED.get(name, asset.bounds), side, count)
                compare(renderer, scene, source, cameras, f"{name}, {side}")
    print(f"Full detail, max_error=1 and their FLIP, side by side: {PICTURES}")


def drawn_and_cast(renderer, mesh, asset, direction, units_per_px, side=320):
    """Return a picture of the cut for so large a pixel, finely sampled, and Embree's faces."""
    height = 1.2 * np.linalg.norm(np.ptp(mesh.bounds, axis=0))
    center = mesh.bounds.mean(axis=0)
    camera = vm.Camera.orthographic(
        center + height * direction, center, height=height, size=(side, side)
    )
    options = {"view": "unlit", "max_error": units_per_px * side / height}
    renderer.render(scene_of(asset), camera, **options)  # Later frames count each triangle once.
    return renderer.render(scene_of(asset), camera, **options), ray_cast(
        mesh.vertices, mesh.faces, camera
    )[1]


def askew_part():
    mesh = hard_meshes.machine_part()
    return vm.Mesh(mesh.vertices @ Rotation.random(random_state=5).as_matrix(), mesh.faces)


CROWDS = {
    "rings": lambda: hard_meshes.crowd(trimesh.creation.torus(2, 0.5, 16, 8), 300, 100),
    "capsules": lambda: hard_meshes.crowd(trimesh.creation.capsule(2, 0.5, [8, 8]), 700, 100),
}


def cover(is_small):
    """Things of less than a pixel, as parts of a mesh and as whole meshes."""
    wholes = hard_meshes.INTRICATE | {"machine part, askew": askew_part, "rock": rock}
    wholes |= {path.stem: partial(vm.read_mesh, path) for path in MODELS}
    widths_px, directions = (1.2, 0.7, 0.3, 0.1), np.r_[np.eye(3), all_round(45)]
    show("cover at a width of", *(f"{width} px" for width in widths_px), "triangles at 0.3 px")
    with tempfile.TemporaryDirectory() as folder:
        for name, make in (hard_meshes.THIN_THINGS | CROWDS | wholes).items():
            mesh = make()
            asset, changes, cells = vm.bake(mesh, Path(folder, f"{name}.vmesh")), {}, []
            width = np.ptp(mesh.bounds, axis=0).max() if name in wholes else 1
            side = 260 if name in wholes else 400
            full = covers(mesh, mesh.bounds, side, directions)
            for width_px in widths_px:
                cut = drawn_cut(asset, width / width_px)
                if cut.triangle_count not in changes:
                    change = covers(cut, mesh.bounds, side, directions) - full
                    changes[cut.triangle_count] = change / np.maximum(full, full.max() / 8)
                shares = 1 + changes[cut.triangle_count]
                cells.append(f"{shares.min():.0%} to {shares.max():.0%}")
            count = drawn_cut(asset, width / 0.3).triangle_count
            show(name, *cells, f"{count:,} of {mesh.triangle_count:,}")


def layers(is_small):
    """The pixels that show a hidden layer, and the triangles beside those of one colour."""
    sides_px = (1000, 300, 100, 30)
    show("hidden layer at a side of", *(f"{side} px" for side in sides_px), "triangles at 100 px")
    with vm.Renderer("256MiB") as renderer, tempfile.TemporaryDirectory() as folder:
        for name, make in hard_meshes.LAYERS.items():
            mesh, cells = make(), []
            asset = vm.bake(mesh, Path(folder, f"{name}.vmesh"))
            for side in sides_px:
                frame, faces = drawn_and_cast(renderer, mesh, asset, DIRECTIONS[0], 1 / side, 1000)
                is_red = (faces >= 0) & (mesh.colors[mesh.faces[faces, 0], 2] == 0)
                margin_px = 1000 / side / (1.2 * np.linalg.norm(np.ptp(mesh.bounds, axis=0)))
                inside = ndimage.distance_transform_edt(is_red) > margin_px + 1
                cells.append(
                    f"{(frame.color[inside][:, 2] > 128).mean():.2%}" if inside.any() else "–"
                )
            plain = vm.bake(vm.Mesh(mesh.vertices, mesh.faces), Path(folder, f"{name} plain.vmesh"))
            counts = (drawn_cut(each, 1 / 100).triangle_count for each in (asset, plain))
            show(name, *cells, "{:,}, plain {:,}".format(*counts))


def write_scan_glb(path, atlas_count=4, side=ATLAS_SIDE):
    """Write a hilly unit square of shuffled patches, 64 to each JPEG atlas."""
    random, file = np.random.default_rng(0), Gltf()
    grain = Image.fromarray(random.integers(0, 128, (side // 4,) * 2 + (3,), np.uint8))
    grain = np.asarray(grain.resize((side, side)))
    patch, primitives = hard_meshes.sheet(25), []
    within, cells = patch.vertices[:, :2], np.column_stack(np.divmod(np.arange(64), 8))
    uvs = file.accessor(np.float32((cells[:, None] + within) / 8).reshape(-1, 2))
    faces = patch.faces + len(within) * np.arange(64)[:, None, None]
    indices = file.accessor(np.uint32(faces).ravel())
    across = math.isqrt(64 * atlas_count)
    for numbers in random.permutation(64 * atlas_count).reshape(-1, 64):
        places = np.column_stack(np.divmod(numbers, across))[:, None] + within
        x, y = places.reshape(-1, 2).T / across
        points = np.column_stack([x, y, 0.03 * np.sin(19 * x) * np.cos(13 * y)])
        jpeg = io.BytesIO()
        Image.fromarray(grain + random.integers(0, 128, 3, np.uint8)).save(jpeg, "JPEG")
        image = file.add("images", bufferView=file.view(jpeg.getvalue()), mimeType="image/jpeg")
        surface = {"baseColorTexture": {"index": file.add("textures", source=image)}}
        material = file.add("materials", pbrMetallicRoughness=surface | {"metallicFactor": 0})
        attributes = {"POSITION": file.accessor(np.float32(points)), "TEXCOORD_0": uvs}
        primitives.append({"attributes": attributes, "indices": indices, "material": material})
    file.mesh(*primitives)
    path.write_bytes(file.binary())


def baked_and_measured(source, write, *arguments):
    warm_up = source.with_name("warm.glb")
    in_new_process(write, source, *arguments)
    in_new_process(write_pebbles_glb, warm_up, 3)
    stages, cpu_s, peak_bytes = in_new_process(measure, source, warm_up, None, "2GiB")
    asset = vm.open(source.with_suffix(".vmesh"))
    info = asset.info()
    show("", "triangles", "bake s", "CPU s", "peak MiB", "file MiB", "pages", "pinned")
    sizes = peak_bytes >> 20, info.file_bytes >> 20, len(asset.page_kinds), info.pinned_pages
    show(
        f"a source of {source.stat().st_size >> 20} MiB",
        asset.triangle_count,
        sum(stages),
        cpu_s,
        *sizes,
    )
    return asset


def compare_budgets(asset, cameras, budgets):
    """Draw each view cold in a large budget and then in smaller ones."""
    scene, references = scene_of(asset), {}
    show("view, budget", "covered", "needed MiB", "passes", "seconds", "differ")
    for budget in budgets:
        with vm.Renderer(budget) as renderer:
            renderer.render(scene, vm.Camera.framing(asset.bounds, (8, 8)))  # Shaders compile.
            for name, camera in cameras.items():
                renderer.release(scene)
                start = time.perf_counter()
                frame = renderer.render(scene, camera)
                seconds, first = time.perf_counter() - start, references.setdefault(name, frame)
                differ = (frame.color != first.color).any(axis=2) | (frame.depth != first.depth)
                work = frame.stats.needed_bytes >> 20, frame.stats.passes, seconds
                covered = f"{np.isfinite(frame.depth).mean():.0%}"
                show(f"{name}, {budget}", covered, *work, "" if frame is first else differ.sum())


def last_patch_difference(asset, source):
    """Draw the scan's last patch with a pixel to a texel, and hold it against its JPEG."""
    model, side = read_model(source), ATLAS_SIDE // 8
    (mesh,) = model.meshes
    image = model.materials[mesh.materials[-1]].base_color_texture.decoded()
    expected = np.asarray(image.crop((7 * side, 7 * side, 8 * side, 8 * side)))[::-1]
    x, y, _ = mesh.positions[-1].astype(float) - 1 / 32
    camera = vm.Camera.orthographic((x, y, 1), (x, y, 0), height=1 / 16, size=(side, side))
    with vm.Renderer("64MiB") as renderer:
        frame = renderer.render(scene_of(asset), camera, view="unlit")
    return float(np.abs(frame.color[..., :3].astype(int) - expected).mean())


def atlases(is_small):
    def camera(eye, size):
        return vm.Camera.look_at(eye, (0.5, 0.5, 0), size=size)

    cameras = {
        "whole, 1080p": camera((0.5, 0.4, 0.9), (1920, 1080)),
        "close, 1080p": camera((0.5, 0.49, 0.03), (1920, 1080)),
        "whole, 4K": camera((0.5, 0.45, 0.5), (3840, 2160)),
        "slanting, 4K": camera((0.5, 0.35, 0.15), (3840, 2160)),
    }
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "scan.glb")
        asset = baked_and_measured(source, write_scan_glb)
        show("mean difference from the JPEG, of 255", last_patch_difference(asset, source))
        compare_budgets(asset, cameras, ("1GiB", "64MiB"))


def psnr_db(a, b):
    return float(10 * np.log10(255**2 / np.mean((a[..., :3] - b[..., :3].astype(float)) ** 2)))


def ground(**options):
    patch = hard_meshes.sheet(2)
    uvs, material = patch.vertices[:, :2], vm.Material(**options)
    return vm.Mesh(patch.vertices, patch.faces, uvs=uvs, material=material)


def lossy_tiles(is_small):
    """Bake the JPEGs that VASTMESH_BENCHMARK_IMAGES lists, or else a generated one."""
    show("image", "KiB", "lossless ×", "default ×", "dB", "first mip dB")
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, "generated.jpg")
        noise = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
        Image.fromarray(noise).resize((1024, 1024)).save(made, quality=90)
        for path in files_in("VASTMESH_BENCHMARK_IMAGES") or [made]:
            mesh, source_bytes = ground(base_color_texture=vm.Texture(path)), path.stat().st_size
            assets = [
                vm.bake(mesh, Path(folder, f"{each}.vmesh"), textures=each)
                for each in ("lossless", "auto")
            ]
            shares = (each.info().pages["texture"].size_bytes / source_bytes for each in assets)
            errors = (
                psnr_db(*(read_level(a, a.catalog.appearance.levels[mip]) for a in assets))
                for mip in (0, 1)
            )
            show(path.name, source_bytes >> 10, *shares, *errors)


def white_islands():
    """Return 64 patches whose white islands are padded by 4 texels, on a black atlas."""
    patch, cells = hard_meshes.sheet(9), np.indices((8, 8)).reshape(2, -1).T[:, None]
    within, atlas = patch.vertices[:, :2], np.zeros((8, 128, 8, 128, 3), np.uint8)
    atlas[:, 16:112, :, 16:112] = 255
    return vm.Mesh(
        np.pad(((cells + within) / 8).reshape(-1, 2), ((0, 0), (0, 1))),
        (patch.faces + len(within) * np.arange(64)[:, None, None]).reshape(-1, 3),
        uvs=((cells * 128 + 20 + within * 88) / 1024).reshape(-1, 2),
        material=vm.Material(base_color_texture=vm.Texture(atlas.reshape(1024, 1024, 3))),
    )


def gutters(is_small):
    with vm.Renderer("256MiB") as renderer, tempfile.TemporaryDirectory() as folder:
        mesh = white_islands()
        scenes = scene_of(mesh), scene_of(vm.bake(mesh, Path(folder, "islands.vmesh")))
        show("grey pixels among white islands", "whole mips", "baked")
        for side in (256, 64, 16):
            camera = vm.Camera.orthographic(
                (0.52, 0.51, 1), (0.52, 0.51, 0), height=1.2, size=(side, side)
            )
            frames = (renderer.render(scene, camera, view="unlit") for scene in scenes)
            greys = ((f.color[np.isfinite(f.depth), :3] < 250).mean() for f in frames)
            show(f"{side} pixels", *(f"{share:.1%}" for share in greys))


def grazing(is_small):
    """An emissive texture beside a base colour's is filtered trilinearly, so it is the baseline."""
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(1024, 1024)), 2)
    texture = vm.Texture(np.uint8((128 + 300 * grain).clip(0, 255))[..., None].repeat(3, axis=2))
    glowing = {"emissive": (1, 1, 1), "emissive_texture": texture, "metallic": 1, "roughness": 1}
    black = vm.Texture(np.zeros((1, 1, 3), np.uint8))
    trilinear = scene_of(ground(base_color_texture=black, **glowing))
    anisotropic = scene_of(ground(base_color_texture=texture, unlit=True))
    show("against 8 × 8 times the pixels", "trilinear dB", "contrast", "anisotropic dB", "contrast")
    with vm.Renderer("256MiB") as renderer:

        def drawn(scene, angle, scale=1):
            eye, rows = (0.5, 0.5 - math.cos(angle), math.sin(angle)), round(256 * math.sin(angle))
            size = 256 * scale, rows * scale
            camera = vm.Camera.orthographic(eye, (0.5, 0.5, 0), height=rows / 320, size=size)
            light = linear_from_srgb(renderer.render(scene, camera).color[..., :3] / 255)
            return 255 * srgb_from_linear(light.reshape(rows, scale, 256, scale, 3).mean((1, 3)))

        for degrees in (45, 15, 7):
            expected, cells = drawn(anisotropic, math.radians(degrees), 8), []
            for scene in (trilinear, anisotropic):
                picture = drawn(scene, math.radians(degrees))
                cells += psnr_db(picture, expected), f"{picture.std() / expected.std():.0%}"
            show(f"{degrees}°", *cells)


def large_atlas(is_small):
    with tempfile.TemporaryDirectory() as folder:
        baked_and_measured(Path(folder, "scan.glb"), write_scan_glb, 1, 2 * ATLAS_SIDE)


def small_meshes(is_small):
    with tempfile.TemporaryDirectory() as folder:
        asset = baked_and_measured(Path(folder, "pebbles.glb"), write_pebbles_glb, 10_000)
        cameras = {
            "outside": vm.Camera.framing(asset.bounds),
            "inside": vm.Camera.look_at((0, 0, 90), (0, 0, 0)),
        }
        compare_budgets(asset, cameras, ("256MiB", "8MiB"))


if __name__ == "__main__":
    main(
        __doc__,
        detail,
        also=[cover, layers, atlases, large_atlas, lossy_tiles, gutters, grazing, small_meshes],
    )
