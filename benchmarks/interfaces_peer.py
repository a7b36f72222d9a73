"""The commands' jobs as a script would do them with trimesh, moderngl and Pillow.

    python interfaces_peer.py info MODEL
    python interfaces_peer.py export MODEL OUTPUT
    python interfaces_peer.py render MODEL transforms.json FOLDER SUFFIX

It never imports vastmesh. It skips trimesh's clean-up and every texture, and encodes on all cores.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import peers

TRANSFORMS = ".transforms.npy"
TERRAIN_SIDE = 1000


def read_with_trimesh(path):
    import trimesh

    return trimesh.load_mesh(path, process=False)


def load(path, read=read_with_trimesh):
    """Return a model's mesh, and the transforms that lie beside it. An array is a terrain."""
    mesh = _grid_of(np.load(path)) if path.suffix == ".npy" else read(path)
    placed = path.with_suffix(TRANSFORMS)
    plain = SimpleNamespace(vertices=np.asarray(mesh.vertices), faces=np.asarray(mesh.faces))
    return plain, np.load(placed) if placed.exists() else np.eye(4)[None]


def _grid_of(heights):
    side = len(heights)
    x, z = np.meshgrid(*[np.linspace(0, TERRAIN_SIDE, side, dtype=np.float32)] * 2)
    corners = np.arange(side * side, dtype=np.uint32).reshape(side, side)[:-1, :-1, None]
    faces = corners + np.array([0, side, 1, 1, side, side + 1], np.uint32)
    vertices = np.stack([x, heights, z], axis=-1)
    return SimpleNamespace(vertices=vertices.reshape(-1, 3), faces=faces.reshape(-1, 3))


def info(model):
    mesh = read_with_trimesh(model)
    print(json.dumps({"triangle_count": len(mesh.faces), "bounds": mesh.bounds.tolist()}))


def export(model, output):
    read_with_trimesh(model).export(output)


def render(model, cameras, folder, suffix):
    file = json.loads(cameras.read_text())
    draw = peers.moderngl(*load(model), (file["w"], file["h"]))
    intrinsics = np.diag([file["fl_x"], file["fl_y"], 1])
    folder.mkdir()
    with ThreadPoolExecutor() as encoders:
        for number, frame in enumerate(file["frames"]):
            pose = peers.TO_OPENGL @ np.linalg.inv(frame["transform_matrix"])
            image = draw(SimpleNamespace(K=intrinsics, world_to_camera=pose))
            encoders.submit(save, folder / f"{number}.{suffix}", image)


def save(path, pixels):
    from PIL import Image

    if path.suffix == ".npy":
        np.save(path, pixels)
    elif path.suffix == ".jpg":
        Image.fromarray(pixels).convert("RGB").save(path, quality=85, subsampling=0)
    else:
        Image.fromarray(pixels).save(path, compress_level=1)


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    {"info": info, "export": export, "render": render}[job](*map(Path, arguments))
