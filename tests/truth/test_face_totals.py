"""`accumulate` against face ids and `np.add.at`."""

import warnings

import numpy as np
import pytest
from support.rendering import cube, scene_of, square, translations

import vastmesh as vm
from vastmesh.render.truth import face_totals

SIZE = (75, 53)
CAMERAS = vm.Camera.orbit((0, 0, 0), 4, SIZE, distance=4, fov_y=45)


def seen_faces(renderer, scene, batch, cameras=CAMERAS):
    frames = renderer.render_many(scene, cameras, ("instance", "face"))
    return np.array([np.where(np.isin(f.instance, batch.ids), f.face, -1) for f in frames])


@pytest.fixture
def boxes():
    scene = scene_of(square(0.5), translations([[0, 0, 1.5]]))
    return scene, scene.add(vm.Mesh(*cube(3)), translations([[-0.7, 0, 0], [0.8, 0, 0]], 0.6))


@pytest.mark.parametrize(
    ("dtype", "channels"),
    [("u1", (3,)), ("u2", ()), ("i8", (2,)), ("?", ()), ("f4", (5,)), ("f8", ())],
)
def test_sums_and_counts(renderer, boxes, dtype, channels, monkeypatch):
    monkeypatch.setattr(face_totals, "_MOST_COUNT", 3 * SIZE[0] * SIZE[1])
    random, shape = np.random.default_rng(0), (4, *SIZE[::-1], *channels)
    if dtype[0] == "f":
        images = (random.normal(size=shape).T * [0, 1e-3, 50, 2]).T.astype(dtype)
        images[1, 20:30] = np.nan
    else:
        least, most = {"i8": (-(2**31), 2**31), "?": (0, 2)}.get(dtype, (0, 2**16))
        images = random.integers(least, most, shape).astype(dtype)
    totals = renderer.accumulate(*boxes, CAMERAS, iter(images))
    faces = seen_faces(renderer, *boxes)
    faces[np.isnan(images.reshape(*faces.shape, -1)).any(axis=-1)] = -1
    sums = np.zeros((108, *channels))
    np.add.at(sums, faces[faces >= 0], images[faces >= 0])
    assert np.array_equal(totals.pixels, np.bincount(faces[faces >= 0], minlength=108))
    assert np.array_equal(totals.cameras, sum(np.isin(np.arange(108), view) for view in faces))
    assert np.abs(totals.sums - sums).max() <= (1e-4 if dtype[0] == "f" else 0)
    assert np.array_equal(np.isnan(totals.means.reshape(108, -1)[:, 0]), totals.pixels == 0)


def test_an_outlier_costs_other_faces_and_channels_no_precision(renderer, boxes):
    faces, random = seen_faces(renderer, *boxes), np.random.default_rng(0)
    sizes = 10.0 ** random.uniform(-12, 12, (4, 109, 2))  # for each view, face and channel
    images = random.normal(size=(*faces.shape, 2)) * sizes[np.arange(4)[:, None, None], faces]
    images[faces < 0], images[0, 26], images[1, 26] = 3e38, 1e-42, -1e300
    images = np.ma.masked_where(random.random(images.shape) < 0.05, images)
    totals = renderer.accumulate(*boxes, CAMERAS, images)
    is_counted = (faces >= 0) & (np.abs(images) < 1e39).filled(False).all(axis=-1)
    sums, bounds = np.zeros((2, 108, 2))
    values = images.data[is_counted].astype(np.float32).astype(float)
    np.add.at(sums, faces[is_counted], values)
    np.maximum.at(bounds, faces[is_counted], np.abs(values) * 2.0**-29)
    assert totals.pixels.sum() == is_counted.sum()
    assert (np.abs(totals.sums - sums) <= bounds * totals.pixels[:, None]).all()


def test_votes_on_a_scan_in_a_small_budget_and_several_buffers(
    make_renderer, lumpy, gpu, monkeypatch
):
    scene, count = scene_of(lumpy[0]), lumpy[0].triangle_count
    cameras = [*CAMERAS[:2], vm.Camera.equirectangular(np.eye(4), SIZE)]
    images = np.random.default_rng(0).choice([0, 1, 2, 255], (3, *SIZE[::-1])).astype(np.uint8)
    faces = seen_faces(make_renderer(), scene, scene.batches[0], cameras)
    renderer = make_renderer("2MiB")
    monkeypatch.setattr(face_totals, "_READ_BYTES", 300_000)
    monkeypatch.setattr(face_totals, "_SHARD_BYTES", 1 << 20)
    totals = renderer.accumulate(scene, scene.batches[0], cameras, images, classes=3)
    votes, counted = np.zeros((count, 3), int), (faces >= 0) & (images < 3)
    np.add.at(votes, (faces[counted], images[counted]), 1)
    assert np.array_equal(totals.votes, votes) and totals.pixels.sum() == (faces >= 0).sum()
    assert np.array_equal(totals.labels, np.where(votes.any(axis=1), votes.argmax(axis=1), -1))
    alone = renderer.accumulate(scene, scene.batches[0], cameras)
    assert np.array_equal(alone.cameras, totals.cameras) and alone.sums is None


def test_the_faces_of_parts_follow_each_other(renderer, corpus, tmp_path):
    path = corpus / "gltf/assimp-2cylinderengine/2CylinderEngine.gltf"
    asset = vm.bake(path, tmp_path / "engine.vmesh")
    scene, mesh = scene_of(asset), vm.read_mesh(path)
    cameras = vm.Camera.orbit(scene.bounds, 3, (160, 120))
    positions = [
        frame.position for frame in renderer.render_many(scene, cameras, "position", max_error=0)
    ]
    totals = renderer.accumulate(scene, scene.batches[0], cameras, positions)
    corners, means = mesh.vertices[mesh.faces][totals.pixels > 0], totals.means[totals.pixels > 0]
    assert len(asset.parts) > 1 and len(means) > 100
    assert (means > corners.min(axis=1) - 0.01).all() and (means < corners.max(axis=1) + 0.01).all()


def test_wrong_arguments_are_named(renderer, boxes):
    images = list(np.zeros((4, *SIZE[::-1]), np.uint8))
    for arguments, options, complaint in [
        ((*boxes, CAMERAS, images[:3]), {}, "one image for each camera"),
        ((*boxes, CAMERAS[:3], images), {}, "one image for each camera"),
        ((*boxes, CAMERAS, [images[0], images[0].T]), {}, "the image of view 1 must have shape"),
        ((*boxes, CAMERAS, [images[0], images[0][..., None]]), {}, "the first's channels"),
        ((*boxes, CAMERAS, [images[0] / 2]), {"classes": 2}, "whole numbers"),
        ((*boxes, CAMERAS, [[[1], [1, 2]]]), {}, "not an array of numbers"),
        ((*boxes, CAMERAS), {"classes": 2}, "label images"),
        ((scene_of(square()), boxes[1], CAMERAS), {}, "a batch of this scene"),
    ]:
        with pytest.raises(vm.InputError, match=complaint):
            renderer.accumulate(*arguments, **options)


def test_black_and_white_masks_get_a_warning(renderer, boxes):
    white = np.full((1, *SIZE[::-1]), 255, np.uint8)
    with pytest.warns(vm.VastmeshWarning, match="pass `mask > 0`"):
        renderer.accumulate(*boxes, CAMERAS[:1], white, classes=2)
    with warnings.catch_warnings(action="error"):
        for masks in (white > 0, white < 0):
            renderer.accumulate(*boxes, CAMERAS[:1], masks, classes=2)
