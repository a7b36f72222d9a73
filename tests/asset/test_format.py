"""Files decoded by following docs/vmesh-format.md, with none of the package's code."""

import hashlib
import io
import struct
from itertools import accumulate, islice
from pathlib import Path

import meshopt
import numpy as np
import pytest
import zstandard
from support.clusters import write_knots

from vastmesh.asset import open_asset
from vastmesh.bake import bake
from vastmesh.core.meshes.shapes import bumpy_sphere
from vastmesh.core.pages import layout


def frames(content):
    digest, offset, *lengths = struct.unpack_from("<20s13Q", content, 12)
    assert content[:12] == bytes.fromhex("89 56 4D 45 53 48 0D 0A 03 00 00 00")
    assert (
        hashlib.sha256(content[8:12] + content[32:136] + content[offset:]).digest()[:20] == digest
    )
    sizes = [8, *(r.itemsize for r in (layout.MESH, layout.PLACEMENT, layout.GROUP, layout.LINK))]
    offset += sum(-(-size * length // 8) * 8 for size, length in zip(sizes, lengths, strict=False))
    for entry in struct.iter_unpack("<QIIIHBB", content[offset:][: 24 * lengths[5]]):
        start, size, checksum, _, _, kind, _ = entry
        assert struct.unpack_from("<I", content, start + size - 4) == (checksum,)
        yield kind, zstandard.decompress(content[start : start + size])


def plane(u_sum, v_sum):
    x, y = (16 * (total // 16) + 8 - 682 for total in (u_sum, v_sum))
    z = 682 - abs(x) - abs(y)
    normal = [x, y, z] if z >= 0 else [x + np.sign(x) * z, y + np.sign(y) * z, z]
    axis = int(np.argmax(np.abs(normal)))
    free = [(axis + 1) % 3, (axis + 2) % 3]
    return axis, free, [(normal[axis] - 256 * normal[i]) // (2 * normal[axis]) for i in free]


def read_numbers(stream, count, escaped_count):
    small = struct.unpack(f"{count}b", stream.read(count))
    planes = [stream.read(escaped_count) for _ in range(4)]
    assert not stream.read()
    codes = (int.from_bytes(code, "little") for code in zip(*planes, strict=True))
    escaped = (-(code + 1) // 2 if code % 2 else code // 2 for code in codes)
    return (next(escaped) if number == -128 else number for number in small)


def signed(number, bits=32):
    return (int(number) + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def depths_of(flags):
    return np.array([flags >> 4 & 15, flags >> 8 & 15, flags >> 12])


def read_faces(content):
    stream = io.BytesIO(content)
    clusters, count, escaped_count = struct.unpack("<3H", stream.read(6))
    records = b"".join(stream.read(32) + bytes(8) for _ in range(clusters))
    faces = accumulate(read_numbers(stream, count, escaped_count))
    return records + struct.pack(f"<{count}i", *map(signed, faces))


def read_clusters(content):
    """Return each cluster's flags, material, triangles and vertices."""
    stream = io.BytesIO(content)
    head = struct.unpack("<10H3I", stream.read(32))
    n, t, addend_count, p, d, v, _, uv_count, color_count, depths, e, index_bytes, g = head
    sizes = (index_bytes, addend_count, (d + v + 7) // 8, g, p)
    indices, addends, novelty, digits, nibbles = map(stream.read, sizes)
    plain = [n] * 6 + [p, p, p, d - p]
    stepped = [d, d, v - d] + [d * (uv_count > 0)] * 2 + [d * (color_count > 0)] * 4
    numbers = read_numbers(stream, sum(plain + stepped), e)
    *table, a, b, c, backs = (list(islice(numbers, count)) for count in plain)
    sums = map(signed, accumulate(numbers))
    us, vs, repeats, *attributes = (list(islice(sums, count)) or [0] * d for count in stepped)

    novelty = np.unpackbits(np.frombuffer(novelty, np.uint8))
    points, distinct, last = [[0, 0, 0]], [], (0, 0)
    steps, backs = zip(a, b, c, nibbles, strict=True), iter(backs)
    for is_new, *normal, uv_u, uv_v, green, red, blue, alpha in zip(
        novelty[:d], us, vs, *attributes, strict=True
    ):
        if is_new:
            axis, free, slopes = plane(*np.add(normal, last))
            a, b, c, both = next(steps)
            step, last = np.zeros(3, np.int64), normal
            step[free] = 16 * a + signed(both, 4), 16 * b + signed(both >> 4, 4)
            step[axis] = c + signed(step[free] @ slopes) // 128
            points.append(list(map(signed, points[-1] + step)))
        point, color = (
            points[-1 if is_new else -next(backs)],
            [red + green, green, blue + green, alpha],
        )
        distinct.append([*point, 3 * (normal[0] + 2048 * normal[1]), uv_u, uv_v, *color])
    fresh, repeats = iter(distinct), iter(repeats)
    vertices = (next(fresh) if is_new else distinct[next(repeats)] for is_new in novelty[d : d + v])

    corners = meshopt.decode_index_buffer(indices, 3 * t, 4).reshape(-1, 3).tolist()
    triangles, digits, first = zip(corners, addends or bytes(t), strict=True), iter(digits), 0
    for last_triangle, last_vertex, flags, material in zip(*table[:4], strict=True):
        own, extra = (
            np.array(list(islice(vertices, last_vertex + 1))),
            depths_of(flags) - depths_of(depths),
        )
        for vertex in own:
            for rank, digit in enumerate(islice(digits, extra.max())):
                for axis in np.flatnonzero(rank < extra):
                    vertex[axis] = 4 * vertex[axis] + (digit >> 2 * int(axis) & 3)
        rows = [
            [*np.subtract(abc, first), addend]
            for abc, addend in islice(triangles, last_triangle + 1)
        ]
        yield flags, material, np.uint8(rows), own
        first += last_vertex + 1


def laid_out(clusters):
    """Return the bytes of the decoded page."""
    arrays, places = [b""] * 5, []  # Triangles, wide and narrow vertices, uvs and colours.
    for flags, _, triangles, vertices in clusters:
        places.append([len(array) // 4 for array in arrays])
        arrays[0] += triangles.tobytes()
        if flags & 1:
            arrays[1] += np.int32(vertices[:, :4]).tobytes()
        else:
            fields = vertices[:, :4] - [*vertices[:, :3].min(axis=0), 0]
            arrays[2] += (fields << [0, 14, 28, 42]).sum(axis=1).tobytes()
        arrays[3] += np.int32(vertices[:, 4:6]).tobytes() * bool(flags & 4)
        arrays[4] += np.uint8(vertices[:, 6:]).tobytes() * bool(flags & 2)
    arrays[0] += bytes(-(40 * len(clusters) + len(arrays[0])) % 16)
    starts = np.cumsum([10 * len(clusters), *(len(array) // 4 for array in arrays[:-1])])
    records = b""
    for (flags, material, triangles, vertices), place in zip(clusters, places, strict=True):
        triangle, wide, narrow, uv, color = starts + place
        box = (*vertices[:, :3].min(axis=0), *vertices[:, :3].max(axis=0))
        words = (
            triangle,
            wide if flags & 1 else narrow,
            color * bool(flags & 2),
            uv * bool(flags & 4),
        )
        records += struct.pack(
            "<6iI2B5H", *box, material, len(triangles), len(vertices) - 1, flags, *words
        )
    return records + b"".join(arrays)


@pytest.mark.parametrize(
    "make",
    [
        lambda path: write_knots(path, deep=True),
        lambda path: bake(bumpy_sphere(50), path, precision=0.001),
    ],
)
def test_the_documentation_decodes_a_file(tmp_path, make):
    make(tmp_path / "a.vmesh")
    asset = open_asset(tmp_path / "a.vmesh")
    for number, (kind, content) in enumerate(frames(Path(asset.location).read_bytes())):
        is_faces = kind == layout.PageKind.FACES
        page = read_faces(content) if is_faces else laid_out(list(read_clusters(content)))
        assert page == asset.read_page(number).tobytes()
