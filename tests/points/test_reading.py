import struct
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.clouds import survey, write_las
from support.gltf import Gltf

import vastmesh as vm
from vastmesh.formats import read_source

laspy = pytest.importorskip("laspy")
e57 = pytest.importorskip("pye57.libe57")

FIELD = Path(__file__).parents[3] / "shared/field/points"
POSITIONS, COLORS, INTENSITIES, CLASSES = survey(40)

pytestmark = pytest.mark.filterwarnings("error::vastmesh.VastmeshWarning")


@pytest.fixture
def read(baked):
    return lambda path: baked(path).extract_points()


def assert_same(points, *, atol=1e-8, **expected):
    np.testing.assert_allclose(points.positions, expected.pop("positions", POSITIONS), 0, atol)
    for name in ("colors", "intensities", "classes"):
        assert np.array_equal(getattr(points, name), expected.get(name)), name


@pytest.mark.parametrize(
    ("name", "kind", "widening"),
    [("a.las", 2, 1), ("a.laz", 3, 256), ("a.LAS", 7, 257), ("a.laz", 8, 257)],
)
def test_las_keeps_its_grid_its_attributes_and_its_system(baked, tmp_path, name, kind, widening):
    colors, steps = COLORS.astype(np.uint16) * widening, (0.01, 0.01, 0.001)
    columns = POSITIONS, colors, INTENSITIES, CLASSES
    las = write_las(tmp_path / name, *columns, kind=kind, crs="EPSG:32633", steps=steps)
    asset = baked(tmp_path / name)
    attributes = {"colors": COLORS, "intensities": INTENSITIES, "classes": CLASSES}
    assert_same(asset.extract_points(), positions=las.xyz, atol=0, **attributes)
    assert (asset.point_count, asset.triangle_count, asset.crs.to_epsg()) == (40, 0, 32633)
    assert asset.cloud.steps == steps


@pytest.mark.parametrize("kind", [3, 7])
def test_withheld_points_are_skipped_and_counted(baked, tmp_path, kind):
    las = write_las(tmp_path / "a.las", POSITIONS, COLORS, INTENSITIES, CLASSES, kind=kind)
    las.withheld, las.synthetic = np.arange(40) % 10 == 0, np.ones(40, bool)
    las.write(tmp_path / "a.las")
    with pytest.warns(vm.VastmeshWarning, match="4 of its 40 points are invalid"):
        asset = baked(tmp_path / "a.las")
    points = asset.extract_points()
    assert asset.cloud.skipped == 4 and points.indices.tolist() == [i for i in range(40) if i % 10]
    assert np.array_equal(points.classes, CLASSES[points.indices])


def write_e57(path, scans):
    """Each scan is its fields, its rotation and its translation."""
    import pye57

    with pye57.E57(str(path), "w") as file:
        image = file.image_file
        for fields, rotation, translation in scans:
            scan, prototype, pose = (e57.StructureNode(image) for _ in range(3))
            for part, names, values in (
                ("rotation", "wxyz", rotation),
                ("translation", "xyz", translation),
            ):
                node = e57.StructureNode(image)
                for name, value in zip(names, values, strict=True):
                    node.set(name, e57.FloatNode(image, float(value)))
                pose.set(part, node)
            scan.set("pose", pose)
            buffers, arrays = e57.VectorSourceDestBuffer(), []
            for name, values in fields.items():
                top = 65535 if name.startswith("color") else 2
                is_whole = name.startswith("color") or name.endswith("State")
                prototype.set(
                    name,
                    e57.IntegerNode(image, 0, 0, top) if is_whole else e57.FloatNode(image, 0.0),
                )
                arrays.append(np.array(values, float))
                buffers.append(
                    e57.SourceDestBuffer(image, name, arrays[-1], len(values), True, True)
                )
            points = e57.CompressedVectorNode(image, prototype, e57.VectorNode(image, True))
            scan.set("points", points)
            file.data3d.append(scan)
            writer = points.writer(buffers)
            writer.write(len(values))
            writer.close()


def two_scans(path):
    local = POSITIONS - POSITIONS[0] + 1
    first = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), local.T, strict=True))
    first |= zip(("colorRed", "colorGreen", "colorBlue"), COLORS.T * 257.0, strict=True)
    first["cartesianInvalidState"] = (np.arange(40) == 3) * 2
    ranges = np.linalg.norm(local, axis=1)
    angles = np.arctan2(local[:, 1], local[:, 0]), np.arcsin(local[:, 2] / ranges)
    second = dict(
        zip(
            ("sphericalRange", "sphericalAzimuth", "sphericalElevation"),
            (ranges, *angles),
            strict=True,
        )
    )
    second["intensity"] = np.linspace(0.1, 0.9, 40)
    write_e57(
        path, [(first, (0.5, 0.5, -0.5, 0.5), (10, 20, 30)), (second, (1, 0, 0, 0), (0, 0, 5))]
    )
    return local


def test_e57_scans_are_posed_and_follow_one_another(read, tmp_path):
    from scipy.spatial.transform import Rotation

    local = two_scans(tmp_path / "a.e57")
    with pytest.warns(vm.VastmeshWarning, match="1 of its 80"):
        points = read(tmp_path / "a.e57")
    turned = Rotation.from_quat([0.5, -0.5, 0.5, 0.5]).apply(local) + np.array([10, 20, 30])
    expected = np.concatenate([turned, local + np.array([0, 0, 5])])
    np.testing.assert_allclose(points.positions, expected[points.indices], 0, 1e-4)
    assert np.array_equal(points.colors[:39], np.delete(COLORS, 3, axis=0))
    np.testing.assert_allclose(points.intensities[39:], np.linspace(0.1, 0.9, 40), atol=1e-4)


def lzf(data):
    """Literal runs, and back references where 12 bytes repeat."""
    out, at = b"", 0
    while at < len(data):
        start = data.rfind(data[at : at + 12], max(at - 8000, 0), at + 11)
        if 0 <= start < at <= len(data) - 12:
            back = at - start - 1
            out, at = out + bytes([7 << 5 | back >> 8, 3, back & 255]), at + 12
        else:
            out, at = out + bytes([len(data[at : at + 5]) - 1]) + data[at : at + 5], at + 5
    return out


def pcd(encoding):
    kinds = [*((axis, "<f8") for axis in "xyz"), ("_", "u1", 3), ("rgb", "<u4"), ("label", "<u2")]
    rows = np.zeros(40, kinds)
    rows["x"], rows["y"], rows["z"] = POSITIONS.T
    rows["rgb"], rows["label"] = COLORS.astype(int) @ [65536, 256, 1], CLASSES
    head = (
        "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z _ rgb label\nSIZE 8 8 8 1 4 2\nTYPE F F F U F U\n"
        "COUNT 1 1 1 3 1 1\nWIDTH 8\nHEIGHT 5\nVIEWPOINT 9 9 9 1 0 0 0\nPOINTS 40\n"
        f"DATA {encoding.split()[0]}\n"
    ).encode()
    if encoding == "binary_compressed":
        packed = lzf(b"".join(rows[name].tobytes() for name in rows.dtype.names))
        return head + struct.pack("<2I", len(packed), rows.nbytes) + packed
    if encoding == "binary":
        return head + rows.tobytes()
    rgb = rows["rgb"].view("<f4") if encoding == "ascii floats" else rows["rgb"]
    lines = (
        f"{x} {y} {z} 0 0 0 {c:.9g} {k}\n"
        for (x, y, z), c, k in zip(POSITIONS, rgb, CLASSES, strict=True)
    )
    return head + "".join(lines).encode()


@pytest.mark.parametrize("encoding", ["ascii", "ascii floats", "binary", "binary_compressed"])
def test_pcd(read, tmp_path, encoding):
    (tmp_path / "a.pcd").write_bytes(pcd(encoding))
    assert_same(read(tmp_path / "a.pcd"), colors=COLORS, classes=CLASSES)


def ply(encoding):
    kinds = [*((axis, ">f8") for axis in "xyz"), *((c, ">u2") for c in "rgb"), ("i", ">f4")]
    rows = np.array([*zip(*POSITIONS.T, *(COLORS.T * 257.0), INTENSITIES, strict=True)], kinds)
    names = ["double x", "double y", "double z", "ushort red", "ushort green", "ushort blue"]
    properties = "".join(f"property {name}\n" for name in (*names, "float scalar_Intensity"))
    head = f"ply\nformat {encoding} 1.0\nelement vertex 40\n{properties}element face 0\n"
    head += "property list uchar int vertex_indices\nend_header\n"
    text = "".join(" ".join(map(str, row)) + "\n" for row in rows.tolist())
    return head.encode() + (text.encode() if encoding == "ascii" else rows.tobytes())


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_ply_without_faces(read, tmp_path, encoding):
    (tmp_path / "a.ply").write_bytes(ply(encoding))
    assert_same(read(tmp_path / "a.ply"), colors=COLORS, intensities=INTENSITIES)


def glb():
    gltf, corners = Gltf(), np.eye(3, dtype="f4")
    attributes = {"POSITION": gltf.accessor(corners), "COLOR_0": gltf.accessor(corners / 2)}
    chosen = gltf.accessor(np.array([2, 1], "u2"))
    gltf.mesh({"attributes": attributes, "mode": 0}, translation=[5, 0, 0])
    gltf.mesh({"attributes": attributes, "mode": 0, "indices": chosen}, scale=[2, 2, 2])
    return gltf.binary()


def test_gltf_points_are_placed_by_their_nodes(read, tmp_path):
    (tmp_path / "a.glb").write_bytes(glb())
    positions = [[6, 0, 0], [5, 1, 0], [5, 0, 1], [0, 0, 2], [0, 2, 0]]
    assert_same(
        read(tmp_path / "a.glb"), positions=positions, colors=188 * np.eye(3)[[0, 1, 2, 2, 1]]
    )


def text(head, line):
    values = zip(POSITIONS.tolist(), COLORS.tolist(), INTENSITIES.tolist(), strict=True)
    return head + "".join(
        line.format(x=f"{x:.2f}", y=f"{y:.2f}", z=f"{z:.2f}", r=r, g=g, b=b, i=i - 2048, n=n)
        for n, ((x, y, z), (r, g, b), i) in enumerate(values)
    )


TEXTS = {
    "blanks": text("", "  {x}   {y}\t{z} {r} {g} {b}\r\n"),
    "normals": text("", "{x} {y} {z} 0.6 0 -0.8 {r} {g} {b}\n\n"),
    "titled": text("\ufeffSurvey 3 of 12 in 2024\n\n//X,Y,Z,R,G,B\n", "{x},{y},{z},{r},{g},{b}\n")
    + ",,,,,\n",
    "named": text(
        '"Point","Northing (m)","Easting (m)","Elevation (m)","Code","blue","green","red"\n',
        'P{n},"{y}",{x},{z},"oak, old",{b},{g},{r}\n',
    ),
    "commas": text("x;y;z;r;g;b\rm;m;m;-;-;-\r", "{x};{y};{z};{r};{g};{b};\r").replace(".", ","),
    "tabs": text("# made in 2024\n", "{x}\t{y}\t{z}\t{r}\t{g}\t{b}\n").rstrip(),
    "gis": text("OBJECTID,POINT_X,POINT_Y,POINT_Z,R,G,B\n", "{i},{x},{y},{z},{r},{g},{b}\n"),
    "numbered": text("0,1,2,3,4,5\n", "{x},{y},{z},{r},{g},{b}\n"),
    "padded title": text("North site,,,,,\n", "{x},{y},{z},{r},{g},{b}\n"),
    "six words": text("A scan of the north site\n", "{x} {y} {z} {r} {g} {b}\n"),
    "depths": text("x,y,depth,r,g,b\n", "{x},{y},{z},{r},{g},{b}\n"),
    "pts": text("40\n", "{x} {y} {z} {i} {r} {g} {b}\n"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(baked, tmp_path, name):
    (tmp_path / "a.txt").write_bytes(TEXTS[name].encode())
    asset = baked(tmp_path / "a.txt")
    points = asset.extract_points()
    if name == "pts":
        np.testing.assert_allclose(points.intensities, INTENSITIES - 2048, atol=0.04)
        points.intensities = None
    assert_same(points, colors=COLORS)
    assert asset.cloud.steps == (0.01,) * 3


def test_a_line_that_lacks_a_value_is_skipped_and_keeps_its_index(read, tmp_path):
    (tmp_path / "a.csv").write_text("1.5,,3\n1,2,3\n#REF!,1,1\n4,5,6\n7,8,9\n")
    with pytest.warns(vm.VastmeshWarning, match="2 of its 5"):
        assert read(tmp_path / "a.csv").indices.tolist() == [1, 3, 4]
    (tmp_path / "a.csv").write_text("x,y,z\n-,-,-\nNA,NA,NA\n1,2,3\n")
    with pytest.warns(vm.VastmeshWarning, match="1 of its 2"):
        assert read(tmp_path / "a.csv").indices.tolist() == [1]


def test_labels_that_are_words_are_left_out(read, tmp_path):
    (tmp_path / "a.csv").write_text(text("Label,X,Y,Z\n", "P{n},{x},{y},{z}\n"))
    with pytest.warns(vm.VastmeshWarning, match="column 1 is left out"):
        assert_same(read(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1 2 3\n4 5 6\n7 8", "line 3: '7 8' has 2 columns"),
        (b"1 2 3\n4 5 6\n7 8 9 1 2 3\n", "line 3.*has 6 columns"),
        (b"1 2 3\n4 five 6\n7 8 9", "line 2: 'five' is not a number"),
        (b"1,0.5,7.5,2\n2,0.1,3.5,2\n3,0.5,1.5,2\n", "seems to number the points"),
        (b"10,0.5,7.5,2\n12,0.1,3.5,2\n30,0.5,1.5,2\n", "seems to number the points"),
        (b"Piste;It\xe4;Pohjoinen;Korkeus\n7;1,5;2,5;3,5\n", "line 1.*which columns are x"),
        (b"id x y depth\n7 1.5 2.5 3.5\n", "which columns are x"),
        (b"northing,easting,level\n1.5,2.5,3.5\n", "which columns are x"),
        (b"x,y,intensity\n1.5,2.5,3\n", "which columns are x"),
        (b'"x"\t"y"\t"z"\n"1"\t1.5\t2.5\t3.5\n', "3 names for 4 columns"),
        (b"just some notes\n", "three numbers"),
        ("1 2 3\n".encode("utf-16"), "UTF-16"),
        (b"x y z\nnan nan nan\n", "none of its 1 points is valid"),
    ],
)
def test_text_that_is_no_cloud_is_refused(baked, tmp_path, content, cause):
    (tmp_path / "a.xyz").write_bytes(content)
    with pytest.raises(vm.FileError, match=f"a.xyz.*{cause}"):
        baked(tmp_path / "a.xyz")


def test_columns_that_could_be_two_things_are_not_guessed(read, tmp_path):
    (tmp_path / "a.xyz").write_text(text("", "{x} {y} {z} {r} {g} {b} {r}\n"))
    with pytest.warns(vm.VastmeshWarning, match="columns 4, 5, 6, 7 could hold several things"):
        assert_same(read(tmp_path / "a.xyz"))


def sample(name, path):
    if name.endswith((".las", ".laz")):
        write_las(path, POSITIONS, COLORS, INTENSITIES, CLASSES, kind=7 if "14" in name else 3)
    elif name.endswith(".e57"):
        two_scans(path)
    else:
        makers = {"pcd": lambda: pcd(path.stem), "ply": lambda: ply(path.stem), "glb": glb}
        path.write_bytes(makers.get(path.suffix[1:], TEXTS["named"].encode)())
    return path.read_bytes()


@pytest.mark.parametrize(
    "name",
    [
        *("a.las", "14.las", "a.laz", "14.laz", "a.e57", "a.glb", "a.csv"),
        *("ascii.pcd", "binary.pcd", "binary_compressed.pcd", "binary_big_endian.ply"),
    ],
)
def test_damage_gives_a_cloud_or_an_error_that_names_the_file(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    whole = sample(name, path)
    path.write_bytes(whole[: len(whole) * 3 // 4 + 4])
    with pytest.raises(vm.FileError, match=name):
        read_source(path)
    for _ in range(60):
        damaged = bytearray(whole)
        for at in rng.integers(min(len(whole), rng.choice([300, 10**6])), size=rng.integers(1, 4)):
            damaged[at] = rng.choice([0, 10, 48, 127, 255, rng.integers(256)])
        path.write_bytes(damaged)
        with warnings.catch_warnings(action="ignore"), suppress(vm.FileError):
            assert len(read_source(path)) < 1000


@pytest.mark.skipif(not FIELD.is_dir(), reason="the real files are not here")
def test_real_files(baked, read):
    for name in ("autzen_trim.laz", "simple.copc.laz"):
        las, asset = laspy.read(FIELD / name), baked(FIELD / name)
        colors = np.transpose([las.red, las.green, las.blue])
        attributes = {"intensities": las.intensity, "classes": np.array(las.classification)}
        assert_same(asset.extract_points(), positions=las.xyz, atol=0, colors=colors, **attributes)
        assert asset.crs.equals(las.header.parse_crs())
    as_text, as_ply = read(FIELD / "Example.asc"), read(FIELD / "Example_colors.ply")
    assert_same(as_ply, positions=as_text.positions, atol=1e-3, colors=[[255, 255, 0]] * 7817)
    assert as_text.colors[0].tolist() == [133, 149, 147] and as_text.intensities[0] == 15
    assert read(FIELD / "testWithNormals.e57").positions.tolist() == [[1, 0, 0], [2, 0, 0]]
    import pye57

    scan = pye57.E57(str(FIELD / "translationWithoutRotation.e57"))
    local = np.transpose([*scan.read_scan_raw(0).values()])
    assert_same(
        read(FIELD / "translationWithoutRotation.e57"), positions=local + np.array([4, 5, 6])
    )


def test_text_gets_its_system_from_its_names_or_a_prj_file(baked, tmp_path):
    import pyproj

    degrees = np.round((POSITIONS - POSITIONS[0]) * [1e-5, 1e-5, 90] + [15, 48, 300], 7)
    degrees[:, 2] = degrees[:, 2].round(1)
    path = tmp_path / "a.csv"
    np.savetxt(path, degrees[:, [1, 0, 2]], "%.7f", ",", header="Lat (deg),Lon (deg),Alt (m)")
    asset, scene = baked(path), vm.Scene("z")
    assert asset.crs.to_epsg() == 4326 and asset.cloud.steps == pytest.approx((1e-7, 1e-7, 0.1))
    assert_same(asset.extract_points(), positions=degrees, atol=1e-12)
    scene.add(asset)
    sides = np.ptp(degrees, axis=0) * [74_600, 111_200, 1]
    np.testing.assert_allclose(np.ptp(scene.bounds, axis=0), sides, 0.01)

    np.savetxt(path, degrees, "%.7f", ",")
    with pytest.warns(vm.VastmeshWarning, match="look like degrees"):
        assert baked(path).crs is None
    np.savetxt(path, POSITIONS, "%.2f", ",", header="long,lat,z")
    assert baked(path).crs is None
    path.with_suffix(".prj").write_text(pyproj.CRS(32633).to_wkt("WKT1_ESRI"))
    assert baked(path).crs.to_epsg() == 32633
