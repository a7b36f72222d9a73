"""`bake` as users call it."""

import subprocess
import sys

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from support import hard_meshes
from support.cuts import is_closed, level_errors
from support.distance import corners_of
from support.gltf import Gltf

from vastmesh.bake import bake
from vastmesh.bake.out_of_core import jobs
from vastmesh.core.errors import FileError, InputError
from vastmesh.core.meshes.mesh import Mesh
from vastmesh.formats import write_mesh


def test_importing_the_bake_does_not_import_numba():
    code = "import sys; from vastmesh.bake import bake, cache; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_bytes_do_not_depend_on_workers_or_memory(tmp_path, small_chunks):
    mesh, contents = hard_meshes.atlas(hard_meshes.rock()), set()
    for options in ({"workers": 1}, {"workers": 5}, {"memory": "400MiB"}):
        bake(mesh, tmp_path / "a.vmesh", **options)
        contents.add((tmp_path / "a.vmesh").read_bytes())
    assert len(contents) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.vmesh"]


def test_a_brief_bake_writes_no_work_to_disk_and_gives_the_same_bytes(tmp_path, small_chunks):
    mesh = hard_meshes.atlas(hard_meshes.rock())

    def run(**options):
        files = set()
        options["progress"] = lambda *_: files.update(tmp_path.glob("*.baking/work-*/*"))
        return bake(mesh, tmp_path / "a.vmesh", **options).content_id, bool(files)

    content_id, used_disk = run()
    assert not used_disk
    assert run(memory="368MiB") == (content_id, True)


@pytest.mark.parametrize("make", [hard_meshes.rock, hard_meshes.plane_with_screws])
@pytest.mark.parametrize("chunked", [False, True])
def test_the_default_step_follows_the_extent_and_the_edges(baked, request, make, chunked):
    if chunked:
        request.getfixturevalue("small_chunks")
    mesh = make()
    corners = corners_of(mesh)
    edges = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).min(axis=1)
    extent = np.ptp(mesh.bounds, axis=0).max()
    least, most = np.minimum(extent / 2**16, np.quantile(edges, [0.47, 0.5]) / 64)
    assert least * (1 - 1e-9) <= baked(mesh).precision <= most * (1 + 1e-9)


def test_precision_sets_the_step(baked):
    asset = baked(hard_meshes.rock(3), precision=0.25)
    assert asset.precision == 0.25
    assert asset.triangle_count == asset.extract().triangle_count == 1280
    assert not (asset.extract().vertices % 0.25).any()


def test_unused_vertices_do_not_count(baked):
    asset = baked(Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1e12, 0, 0]], [[0, 1, 2]]))
    assert asset.bounds.tolist() == [[0, 0, 0], [1, 1, 0]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 0}, "workers"),
        ({"workers": 1.5}, "workers"),
        ({"precision": 0}, "precision"),
        ({"precision": float("nan")}, "precision"),
        ({"precision": 1e-12}, "too fine"),
        ({"memory": "plenty"}, "memory"),
        ({"memory": "1MiB"}, "too little"),
        ({"executor": "dask"}, "executor"),
        ({"progress": True}, "progress"),
    ],
)
def test_bad_options_are_named_and_leave_nothing(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        bake(hard_meshes.rock(1), tmp_path / "a.vmesh", **options)
    assert not any(tmp_path.iterdir())


def test_bad_paths_are_named_and_leave_nothing(tmp_path):
    mesh = hard_meshes.rock(1)
    with pytest.raises(FileError, match=r"missing\.ply"):
        bake(tmp_path / "missing.ply", tmp_path / "a.vmesh")
    with pytest.raises(FileError, match="no folder"):
        bake(mesh, tmp_path / "missing" / "a.vmesh")
    with pytest.raises(FileError, match="is a folder"):
        bake(mesh, tmp_path)
    with pytest.raises(InputError, match="a path, a Mesh or Points"):
        bake(mesh.vertices, tmp_path / "a.vmesh")
    assert not any(tmp_path.iterdir())


def test_the_output_may_not_be_one_of_the_models_files(tmp_path):
    source, library = tmp_path / "a.obj", tmp_path / "a.mtl"
    source.write_text("mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nusemtl m\nf 1 2 3\n")
    library.write_text("newmtl m\n")
    (tmp_path / "link.vmesh").hardlink_to(source)
    for output in (source, tmp_path / "link.vmesh", library):
        before = output.read_bytes()
        with pytest.raises(InputError, match=r"is the source|vastmesh did not write it"):
            bake(source, output)
        assert output.read_bytes() == before


def test_a_file_bakes_like_its_arrays(baked, tmp_path, small_chunks, monkeypatch):
    monkeypatch.setattr("vastmesh.formats.spill.SPILL_BYTES", 1000)
    monkeypatch.setattr(sys.modules["vastmesh.bake.out_of_core.rows"], "_WINDOW_BYTES", 10_000)
    rock = hard_meshes.rock()
    shuffled = np.random.default_rng(0).permutation(rock.faces)
    mesh = Mesh(rock.vertices.astype(np.float32), shuffled, colors=np.abs(rock.vertices) / 2)
    write_mesh(mesh, tmp_path / "rock.ply")
    cuts = [baked(source).extract(0.01) for source in (mesh, tmp_path / "rock.ply")]
    for name in ("vertices", "faces", "colors"):
        assert np.array_equal(*(getattr(cut, name) for cut in cuts))


def test_progress_rises_to_one(baked, small_chunks):
    reports = []
    baked(hard_meshes.rock(), progress=lambda *report: reports.append(report))
    fractions = [fraction for stage, fraction in reports if stage == "baking"]
    assert len(fractions) > 10
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def add_mesh(gltf, mesh, **primitive):
    positions = gltf.accessor(np.asarray(mesh.vertices, np.float32))
    indices = gltf.accessor(np.asarray(mesh.faces, np.uint32).ravel())
    return {"attributes": {"POSITION": positions}, "indices": indices, **primitive}


def test_a_shared_mesh_is_baked_once_and_bounded_exactly(baked, tmp_path):
    gltf, turns = Gltf(), Rotation.random(20, 0)
    number = gltf.add("meshes", primitives=[add_mesh(gltf, hard_meshes.rock(3))])
    for i, turn in enumerate(turns):
        gltf.add("nodes", mesh=number, rotation=turn.as_quat().tolist(), translation=[i, 0, 0])
    (tmp_path / "rocks.glb").write_bytes(gltf.binary())
    asset = baked(tmp_path / "rocks.glb")
    assert len(asset.catalog.meshes) == 1
    assert asset.triangle_count == 20 * 1280
    assert asset.bounds == pytest.approx(asset.extract().bounds, abs=1e-4)


def test_small_meshes_share_jobs_and_pages_but_not_points(baked, tmp_path):
    gltf = Gltf()
    for i in range(300):
        ball = trimesh.creation.icosphere(i % 3)
        gltf.mesh(add_mesh(gltf, ball), translation=[3 * i, 0, 0])
    (tmp_path / "balls.glb").write_bytes(gltf.binary())
    asset = baked(tmp_path / "balls.glb")
    assert len(asset.catalog.meshes) == 300
    assert len(asset.pinned_pages) <= 2
    for error in (0, 0.1, 10):
        cut = asset.extract(error)
        assert is_closed(cut)
        assert len(np.unique(np.rint(cut.vertices[:, 0] / 3))) == 300
    assert cut.triangle_count <= 300 * 12


def test_a_mesh_may_have_more_materials_than_a_cluster(baked, tmp_path):
    sheet = hard_meshes.sheet(40)
    lines = ["mtllib a.mtl", *(f"v {x} {y} {z}" for x, y, z in sheet.vertices)]
    lines += [f"usemtl m{i % 700}\nf {a} {b} {c}" for i, (a, b, c) in enumerate(sheet.faces + 1)]
    (tmp_path / "a.obj").write_text("\n".join(lines))
    (tmp_path / "a.mtl").write_text("".join(f"newmtl m{i}\nKd {i / 700} 0 0\n" for i in range(700)))
    asset = baked(tmp_path / "a.obj")
    assert asset.extract().triangle_count == sheet.triangle_count
    assert asset.extract(level_errors(asset)[-1]).triangle_count <= 12


def test_pages_that_cells_compress_hold_what_the_writer_would(baked, small_chunks, monkeypatch):
    mesh = hard_meshes.rock(5)
    early = baked(mesh)
    monkeypatch.setattr(jobs, "with_early_pages", lambda encoded: (encoded, np.empty(0, np.uint8)))
    late = baked(mesh)
    assert early.content_id != late.content_id
    assert (np.diff(early.catalog.groups["level"].astype(int)) <= 0).all()
    for error in (0, *level_errors(late)[:3]):
        cuts = (each.extract(error) for each in (early, late))
        ours, theirs = (np.sort(cut.vertices[cut.faces].reshape(-1, 9), axis=0) for cut in cuts)
        assert np.array_equal(ours, theirs)
