"""Colours, textures, masks, light, anti-aliasing and the backdrop."""

import numpy as np
import pytest
from support.rendering import cube, scene_of, settled, square, translations

import vastmesh as vm
from vastmesh.core.color import linear_from_srgb, srgb_from_linear

NOISE = np.random.default_rng(0).integers(0, 256, (256, 256, 4), np.uint8)


def facing(pixels, height=2.0, z=3.0):
    return vm.Camera.orthographic((0, 0, z), (0, 0, 0), height=height, size=(pixels, pixels))


def textured(image, wrap="repeat", **options):
    return vm.Material(
        base_color_texture=vm.Texture(image, wrap=(wrap, wrap)), unlit=True, **options
    )


@pytest.fixture(params=["pooled", "baked"])
def as_content(request, tmp_path):
    paths = (tmp_path / f"{number}.vmesh" for number in range(99))
    return lambda mesh: vm.bake(mesh, next(paths)) if request.param == "baked" else mesh


def test_unlit_vertex_colours_come_out_unchanged(renderer, as_content):
    for color in [(0, 0, 0), (1, 2, 3), (13, 128, 254)]:
        scene = scene_of(as_content(square(colors=[color] * 4)))
        assert (renderer.render(scene, facing(8), view="unlit").color == (*color, 255)).all()


def test_a_texture_at_its_own_size_comes_out_unchanged(renderer, as_content):
    frame = renderer.render(scene_of(as_content(square(material=textured(NOISE)))), facing(256))
    assert np.array_equal(frame.color[..., :3], NOISE[..., :3])


@pytest.mark.parametrize("pixels", [128, 64, 4])
def test_a_distant_texture_is_its_mean_in_linear_light(renderer, pixels):
    frame = renderer.render(scene_of(square(material=textured(NOISE))), facing(pixels))
    blocks = linear_from_srgb(NOISE[..., :3] / 255).reshape(pixels, -1, pixels, 256 // pixels, 3)
    assert np.abs(frame.color[..., :3] - 255 * srgb_from_linear(blocks.mean(axis=(1, 3)))).max() < 2


@pytest.mark.parametrize("degrees", [0, 30, 90])
def test_a_texture_stays_sharp_across_a_slanting_view(renderer, degrees):
    """Stripes along the view keep their contrast, and noise along it is averaged away."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    y, x = np.indices((256, 256)) - 127.5
    waves = (
        0.5
        + 0.25 * np.sin((cos * x + sin * y) * np.pi / 4)
        + 0.25 * np.sin((cos * y - sin * x) * np.pi / 2)
    )
    image = np.rint(255 * srgb_from_linear(waves)).astype(np.uint8)[..., None].repeat(3, 2)
    plain = square()
    turned = vm.Mesh(
        plain, uvs=(plain.uvs - 0.5) @ [[cos, sin], [-sin, cos]] + 0.5, material=textured(image)
    )
    camera = vm.Camera.orthographic((0, -3 * 35**0.5, 3), (0, 0, 0), height=0.125, size=(96, 16))
    light = linear_from_srgb(renderer.render(scene_of(turned), camera).color[..., 0] / 255)
    assert np.abs(light - (0.5 + 0.25 * np.sin((np.arange(96) - 47.5) * np.pi / 4))).max() < 0.09


def test_between_two_levels_both_are_blended(renderer):
    stripes = np.zeros((256, 256, 3), np.uint8)
    stripes[:, ::2] = 255
    scene = scene_of(square(material=textured(stripes)))
    contrasts = [
        np.ptp(renderer.render(scene, facing(n)).color[..., 0]) for n in (256, 215, 152, 128)
    ]
    assert (
        contrasts[0] == 255
        and contrasts[-1] <= 1
        and contrasts[0] > contrasts[1] > contrasts[2] > 20
    )


@pytest.mark.parametrize(
    ("wrap", "mode"), [("repeat", "wrap"), ("clamp", "edge"), ("mirror", "symmetric")]
)
def test_wrap_modes(renderer, wrap, mode):
    image = NOISE[:20, :20]
    mesh = square(uvs=square().uvs * 3 - 1, material=textured(image, wrap))
    expected = np.pad(image[..., :3], ((20, 20), (20, 20), (0, 0)), mode)
    assert (
        np.abs(
            renderer.render(scene_of(mesh), facing(60)).color[..., :3] - expected.astype(int)
        ).max()
        <= 1
    )


@pytest.mark.parametrize("pixels", [9, 50, 300])
def test_a_nearest_filter_shows_only_the_images_own_values(renderer, as_content, pixels):
    image = NOISE[:150, :150, :3] & 0xC0
    material = vm.Material(base_color_texture=vm.Texture(image, filter="nearest"), unlit=True)
    color = renderer.render(scene_of(as_content(square(material=material))), facing(pixels)).color
    assert not (color[..., :3] & 0x3F).any() and len(np.unique(color[..., 0])) == 4
    if pixels == 300:
        assert np.array_equal(color[..., :3], image.repeat(2, 0).repeat(2, 1))


def test_a_flat_material_shows_the_normals_of_its_faces(renderer, as_content):
    ball = vm.bumpy_sphere(16)
    scene = scene_of(as_content(vm.Mesh(ball, material=vm.Material(flat=True))))
    frame = renderer.render(scene, facing(32), ("normal", "face"), max_error=0)
    a, b, c = ball.vertices[ball.faces[frame.face[frame.face >= 0]].T]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    assert np.abs((frame.normal[frame.face >= 0] * normals).sum(1)).min() > 0.9999


@pytest.mark.parametrize(
    ("factor", "texel", "share"),
    [(1, None, 3 / 4), (0.5, None, 1 / 2), (1, 128, 1 / 2), (0.2, 255, 0)],
)
def test_vertex_alpha_counts_towards_the_cutoff(renderer, as_content, factor, texel, share):
    texture = texel and vm.Texture(np.full((2, 2, 4), texel, np.uint8))
    material = vm.Material((1, 1, 1, factor), base_color_texture=texture, alpha_cutoff=0.25)
    mesh = square(colors=np.c_[np.ones((4, 3)), square().vertices[:, 0] > 0], material=material)
    depth = renderer.render(scene_of(as_content(mesh)), facing(16), ("depth",)).depth
    assert (np.isfinite(depth) == (np.arange(16) >= 16 * (1 - share))).all()


def test_textures_many_times_the_budget_are_finished(make_renderer, as_content):
    image = np.tile(NOISE, (6, 6, 1))
    material = vm.Material(
        base_color_texture=vm.Texture(image),
        emissive_texture=vm.Texture(image[::-1]),
        emissive=(0.2, 0.2, 0.2),
    )
    scene = scene_of(as_content(square(material=material)))
    camera = vm.Camera.look_at((0.1, -0.6, 1.2), (0, 0, 0), size=(640, 640))
    roomy, small = make_renderer("64MiB"), make_renderer("1536KiB")
    expected, frame = (r.render(scene, camera) for r in (roomy, small))
    assert expected.stats.pages.resident_bytes > 3 * small.budget
    assert np.array_equal(frame.color, expected.color)
    coarse = small.render(scene, camera, wait=False)
    assert not coarse.stats.complete and np.array_equal(coarse.depth, expected.depth)
    assert np.array_equal(settled(make_renderer("64MiB"), scene, camera).color, expected.color)


@pytest.mark.parametrize("cells", [1, 40])
def test_an_alpha_mask_cuts_depth_and_ids(renderer, as_content, cells):
    from vastmesh.core.meshes.shapes import grid_faces

    u, v = (axis.ravel() for axis in np.meshgrid(*[np.linspace(0, 1, cells + 1)] * 2))
    image = np.kron(NOISE[:16, :16], np.ones((4, 4, 1), np.uint8))
    points = np.column_stack([2 * u - 1, 1 - 2 * v, 0 * u])
    material = textured(image, alpha_cutoff=0.5)
    leaf = vm.Mesh(
        points, grid_faces(cells + 1, cells + 1), uvs=np.column_stack([u, v]), material=material
    )
    scene = scene_of(as_content(leaf))
    scene.add(square(), translations([[0, 0, -1]]))
    frame = renderer.render(scene, facing(64), ("depth", "instance"))
    assert np.array_equal(frame.instance == 0, image[..., 3] >= 128)
    assert np.array_equal(frame.depth, 3 + frame.instance)


@pytest.mark.parametrize("share", [0.08, 0.92])
def test_a_sparse_mask_keeps_its_cover_from_afar(renderer, share):
    random = np.random.default_rng(0)
    is_kept = np.kron(random.random((64, 64)) < share, np.ones((4, 4), bool))
    image = np.repeat(255 * is_kept[..., None], 4, axis=2).astype(np.uint8)
    places = np.indices((20, 20, 1)).reshape(3, -1).T / 10 - [0.95, 0.95, 0]
    places[:, :2] += random.uniform(-0.01, 0.01, (400, 2))
    leaf = square(material=textured(image, alpha_cutoff=0.5))
    scene = scene_of(leaf, translations(places, 0.04))
    drawn = np.isfinite(renderer.render(scene, facing(300), "depth").depth).mean() / 0.8**2
    assert drawn == pytest.approx(is_kept.mean(), abs=0.008)


@pytest.mark.parametrize("pixels", [6, 90])
def test_a_one_sided_material_hides_backs_when_mirrored_too(renderer, as_content, pixels):
    content = as_content(square(material=vm.Material(double_sided=False)))
    for matrix, z, is_seen in [
        (np.eye(4), 3, True),
        (np.eye(4), -3, False),
        (np.diag([-1, 1, 1, 1]), 3, True),
        (np.diag([1, 1, -1, 1]), 3, False),
    ]:
        depth = renderer.render(scene_of(content, matrix), facing(pixels, z=z), "depth").depth
        assert (np.isfinite(depth) == is_seen).all()


def test_a_normal_map_tilts_towards_the_images_right_and_top(renderer):
    for stored, expected in [((204, 128, 230), (0.6, 0, 0.8)), ((128, 204, 230), (0, 0.6, 0.8))]:
        texture = vm.Texture(np.full((4, 4, 3), stored, np.uint8))
        scene = scene_of(square(material=vm.Material(normal_texture=texture)))
        assert np.abs(renderer.render(scene, facing(8), "normal").normal - expected).max() < 0.01


def test_creases_stay_sharp_without_normals(renderer, as_content):
    camera = vm.Camera.look_at((2, 3, 4), (0, 0, 0), size=(96, 96))
    frame = renderer.render(scene_of(as_content(vm.Mesh(*cube()))), camera, ("normal", "position"))
    covered = np.isfinite(frame.position[..., 0])
    assert np.abs(frame.normal[covered].max(axis=1) - 1).max() < 1e-3
    assert (frame.normal[~covered] == 0).all() and np.isnan(frame.position[~covered]).all()


def test_light_follows_the_sun_and_the_ambient(renderer):
    matte = square(material=vm.Material(base_color=(0.5, 0.5, 0.5, 1), roughness=1))

    def brightness(**lighting):
        scene = scene_of(matte)
        scene.lighting = vm.Lighting(**lighting)
        return linear_from_srgb(renderer.render(scene, facing(4)).color[1, 1, :3] / 255)

    assert brightness(sun_direction=(0, 0, 1), sun_color=(1, 0.5, 0), ambient=0) == pytest.approx(
        [0.5, 0.25, 0], abs=0.02
    )
    assert brightness(sun_direction=(3**0.5, 0, 1), sun_color=1, ambient=0) == pytest.approx(
        [0.25] * 3, abs=0.02
    )
    assert brightness(sun_direction=(0, 0, -1), ambient=(0, 0, 0.4)) == pytest.approx(
        [0, 0, 0.2], abs=0.01
    )


def test_the_sun_casts_shadows_where_geometry_says(renderer):
    scene = scene_of(square(4))
    facing_down = square(0.5, material=vm.Material(double_sided=False))
    scene.add(facing_down, translations([[0, 0, 1]]) @ np.diag([1, 1, -1, 1]))
    camera = vm.Camera.look_at((0.5, -2, 6), (0, 0, 0), size=(160, 120))
    scene.lighting = vm.Lighting(sun_direction=(1.5, 0, 1))
    plain = renderer.render(scene, camera, ("color", "position"))
    scene.lighting = vm.Lighting(sun_direction=(1.5, 0, 1), shadows=vm.Shadows(resolution=512))
    is_darker = plain.color[..., 0] - renderer.render(scene, camera).color[..., 0].astype(int) > 10
    gap = np.abs(plain.position - [-1.5, 0, 0]).max(axis=-1)
    assert is_darker[gap < 0.4].all() and (gap < 0.4).sum() > 100
    assert not is_darker[gap > 0.6].any()


def test_a_model_that_leans_out_of_its_bounds_casts_its_whole_shadow(renderer):
    lighting = vm.Lighting(sun_direction=(1, 0, 0.4), shadows=vm.Shadows())
    corners = [[0, -1, 0], [0, 1, 0], [0, 1, 10], [0, -1, 10]]
    board = vm.Mesh(corners, [[0, 1, 2], [0, 2, 3]])
    scene = vm.Scene("z", lighting=lighting)
    scene.add(square(15), translations([[-15, 0, 0]]))
    scene.add(board, sway=0.6)
    scene.wind, scene.time = vm.Wind(direction=(1, 0, 0), frequency=1), 0.25
    camera = vm.Camera.orthographic((-15, 0, 30), (-15, 0, 0), height=4, size=(280, 40))
    frame = renderer.render(scene, camera, ("color", "position"))
    shaded = frame.position[20, frame.color[20, :, 0] < frame.color[0, 0, 0] - 10, 0]
    assert shaded.min() == pytest.approx(0.6 * 10 - 10 / 0.4, abs=0.5)


@pytest.mark.parametrize("samples", [2, 4, 9, 16])
def test_samples_smooth_colour_alone(renderer, samples):
    turn = np.eye(4)
    turn[:2, :2] = [[0.8, -0.6], [0.6, 0.8]]
    scene = scene_of(square(0.61, material=vm.Material(base_color=(1, 0, 0, 1), unlit=True)), turn)
    scene.lighting = vm.Lighting(background=(0, 255, 0, 0))
    outputs = ("color", "depth", "instance")
    sharp, smooth = (renderer.render(scene, facing(32), outputs, samples=n) for n in (1, samples))
    assert np.array_equal(smooth.depth, sharp.depth) and np.array_equal(
        smooth.instance, sharp.instance
    )
    alpha = smooth.color[..., 3] / 255
    assert (
        len(np.unique(alpha)) > samples / 2 + 1
        and (smooth.color[alpha > 0][:, :3] == (255, 0, 0)).all()
    )
    assert alpha.sum() == pytest.approx((1.22 * 16) ** 2, rel=0.01)
    assert (alpha * np.arange(32)).sum() / alpha.sum() == pytest.approx(15.5, abs=0.02)


def test_sky_and_grid_leave_depth_and_ids_alone(renderer):
    scene, outputs = scene_of(vm.Mesh(*cube())), ("color", "depth", "instance")
    camera = vm.Camera.look_at((3, 2, 5), (0, 0, 0), size=(128, 96))
    bare = renderer.render(scene, camera, outputs)
    scene.sky = vm.Sky()
    sky = renderer.render(scene, camera, outputs)
    scene.grid = vm.GroundGrid(height=-1.5)
    both = renderer.render(scene, camera, outputs)
    assert np.array_equal(both.depth, bare.depth) and np.array_equal(both.instance, bare.instance)
    assert np.array_equal((sky.color != bare.color).any(axis=-1), bare.instance < 0)
    is_line = (both.color != sky.color).any(axis=-1)
    x, y = np.rint(camera.project([[2, -1.5, 0], [2.5, -1.5, -0.5]])).astype(int).T
    assert is_line[y, x].tolist() == [True, False] and not is_line[bare.instance >= 0].any()


def test_a_frozen_camera_shows_its_own_cut_from_outside(renderer, lumpy):
    scene = scene_of(lumpy[0], translations([[0, 0, 0], [6, 0, 0]]))
    frozen, outside = (
        vm.Camera.look_at((x, 0, z), (x, 0, 0), size=(96, 96)) for x, z in [(0, 3), (3, 12)]
    )
    whole = renderer.render(scene, outside, ("depth", "instance"), max_error=0)
    renderer.render(scene, frozen, ("depth", "instance"))
    seen = renderer.render(scene, outside, ("depth", "instance"), max_error=0, cull_camera=frozen)
    assert (whole.instance.max(), seen.instance.max()) == (1, 0)
    assert np.isclose(seen.depth, whole.depth)[whole.instance == 0].mean() > 0.8
