"""A `CameraArray` holds the very cameras that its arrays would make one by one."""

import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import vastmesh as vm

SIZE = (40, 30)
K = np.array([[35.0, 0, 19.5], [0, 36, 14], [0, 0, 1]])


def poses(count):
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3, :3] = Rotation.random(count, rng=0).as_matrix()
    matrices[:, :3, 3] = np.random.default_rng(0).normal(size=(count, 3)) * 5e6
    return matrices


@pytest.mark.parametrize("maker", ["from_opencv", "from_opengl"])
@pytest.mark.parametrize("own_K", [False, True])
@pytest.mark.parametrize("lens", ["none", "shared", "own", "stacked", "fisheye"])
def test_it_equals_its_cameras(maker, own_K, lens):
    Ks = K * np.linspace([[1], [1], [1]], [[2], [2], [1]], 6) if own_K else np.tile(K, (6, 1, 1))
    rows = np.outer(np.arange(6) if lens != "shared" else np.ones(6), [0.02, -0.01, 0.001, 0.002])
    given = {"none": None, "shared": rows[0], "stacked": rows[:, None]}.get(lens, rows)
    fisheye = lens == "fisheye"
    cameras = getattr(vm.CameraArray, maker)(Ks if own_K else K, poses(6), SIZE, given, fisheye)
    expected = [
        getattr(vm.Camera, maker)(k, pose, SIZE, None if given is None else row, fisheye)
        for k, pose, row in zip(Ks, poses(6), rows, strict=True)
    ]
    assert list(cameras) == expected == list(vm.CameraArray(expected))
    assert list(pickle.loads(pickle.dumps(cameras))[1::2]) == expected[1::2]
    assert list(cameras[np.array([4, 0])]) == [expected[4], expected[0]]
    assert cameras[-1] == expected[-1] and not cameras.is_wide


def test_any_camera_takes_many_poses_and_names_are_kept():
    lidar = vm.Camera.equirectangular(np.eye(4), (16, 8))
    cameras = vm.CameraArray.from_poses(lidar, poses(3))
    assert list(cameras) == [lidar.moved(pose) for pose in poses(3)] and cameras.is_wide
    named = [
        vm.Camera.from_opencv(K, pose, SIZE, name=f"{i}.jpg") for i, pose in enumerate(poses(3))
    ]
    assert [camera.name for camera in vm.CameraArray(named)[1:]] == ["1.jpg", "2.jpg"]


def test_the_wide_fisheyes_among_narrow_ones_are_known():
    Ks, random = np.tile(K, (60, 1, 1)), np.random.default_rng(0)
    Ks[:, :2, :2] *= random.uniform(0.35, 0.55, (60, 1, 1))
    rows = random.normal(size=(60, 4)) * [0.08, 0.01, 0, 0]
    cameras = vm.CameraArray.from_opencv(Ks, poses(60), SIZE, rows, fisheye=True)
    assert cameras.are_wide.tolist() == [camera.is_wide for camera in cameras]
    assert cameras.is_wide and not cameras[~cameras.are_wide].is_wide


def test_the_arrays_are_copied():
    given = poses(2)
    cameras = vm.CameraArray.from_opencv(K, given, SIZE)
    given[:] = 0
    assert np.array_equal(cameras.world_to_camera, poses(2))


@pytest.mark.parametrize(
    ("name", "place", "value", "complaint"),
    [
        ("world_to_camera", (3, 0, 3), np.nan, "NaN"),
        ("world_to_camera", (3, 1, 1), 3.0, "not rigid"),
        ("world_to_camera", (3, 3, 0), 1.0, "last row"),
        ("K", (3, 0, 0), 0.0, "singular"),
        ("K", (3, 1, 2), np.inf, "NaN"),
        ("distortion", (3, 1), np.nan, "NaN"),
    ],
)
def test_a_bad_view_is_named(name, place, value, complaint):
    given = {
        "K": np.tile(K, (5, 1, 1)),
        "world_to_camera": poses(5),
        "distortion": np.zeros((5, 4)),
    }
    given[name][place] = value
    with pytest.raises(vm.InputError, match=f"view 3: .*{complaint}"):
        vm.CameraArray.from_opencv(size=SIZE, **given)


def test_wrong_shapes_and_unlike_cameras_are_refused():
    for arguments in [
        (K, np.eye(4), SIZE),
        (np.tile(K, (2, 1, 1)), poses(3), SIZE),
        (K, poses(3), SIZE, np.zeros((2, 4))),
        (K, poses(1)[:0], SIZE),
    ]:
        with pytest.raises(vm.InputError):
            vm.CameraArray.from_opencv(*arguments)
    camera = vm.Camera.from_opencv(K, np.eye(4), SIZE)
    with pytest.raises(vm.InputError, match="view 1 differs"):
        vm.CameraArray([camera, camera.resized((8, 8))])


def test_an_empty_list_of_coefficients_is_no_distortion():
    cameras = vm.CameraArray.from_opencv(np.eye(3), np.eye(4)[None], (4, 4), distortion=[])
    assert cameras[0].lens is None
