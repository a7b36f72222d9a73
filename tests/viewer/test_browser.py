"""The page in real Chromium and Firefox, and the widget in Jupyter Notebook."""

import json
import re
import secrets
import shutil
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import nbformat
import numpy as np
import pytest
from PIL import Image
from support.browsers import Chromium, Firefox, SlowLink
from support.rendering import scene_of, square
from support.viewing import Program, camera_in, eventually, shows

import vastmesh as vm
from vastmesh.viewer.backends.render_thread import RenderThread
from vastmesh.viewer.backends.server import Server

DESKTOP, PHONE = (790, 400), (390, 640)
"""The first leaves 480 × 400 beside the controls."""
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield Chromium(browser, tmp_path_factory.mktemp("downloads"))


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not shutil.which("firefox-esr"):
        pytest.skip("firefox-esr is not installed")
    with ExitStack() as stack:
        yield Firefox(tmp_path_factory.mktemp("firefox"), stack)


@pytest.fixture(params=["chromium", "firefox"])
def browser(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def serve(gpu, renderer):
    """Serves a scene from this process, whose shaders are compiled already."""
    with ExitStack() as stack:

        def start(scene, camera=None):
            server = stack.enter_context(Server(0))
            viewer = stack.enter_context(
                vm.viewer.Viewer(scene, camera, device=gpu, budget="32MiB")
            )
            RenderThread(viewer.workspace, server.inbox).start()

            def expected(size, **options):
                with viewer.workspace.lock:
                    camera = viewer.workspace.controller.destination.camera(size)
                    return renderer.render(scene, camera, **options)

            def is_shown(tab, size, **options):
                """Where frames are quick, the viewer takes eight samples a pixel."""
                frames = (expected(size, samples=samples, **options) for samples in cycle((1, 8)))
                eventually(lambda: shows(tab.picture(), next(frames)))

            return SimpleNamespace(
                url=server.url, viewer=viewer, expected=expected, is_shown=is_shown
            )

        yield start


def forward(camera):
    return camera.world_to_camera[2, :3]


def test_mouse_and_keys(browser, serve, rainbow):
    served = serve(scene_of(rainbow))
    viewer, size = served.viewer, (480, 400)
    with browser.open(served.url, DESKTOP) as tab:
        tab.wait_for("finished")
        served.is_shown(tab, size)
        start = viewer.camera
        tab.mouse((240, 200), (290, 210), (340, 220))
        tab.wheel((240, 200), 200)
        eventually(
            lambda: np.linalg.norm(viewer.camera.position) > 1.2 * np.linalg.norm(start.position)
        )
        assert forward(viewer.camera) @ forward(start) < 0.9
        served.is_shown(tab, size)

        tab.press("Tab")
        assert tab.run("root.activeElement.innerText") == "First view"
        tab.press("Enter")
        eventually(lambda: viewer.camera == start)

        tab.click("Measure")
        tab.mouse((200, 170))
        tab.mouse((290, 190))
        tab.wait_for("Length")
        length = np.linalg.norm(viewer.measured[1].position - viewer.measured[0].position)
        label = eventually(lambda: tab.run("all('svg text')[0]?.textContent"))
        assert float(label) == pytest.approx(length, abs=1e-4)
        tab.click("Copy length")
        tab.wait_for("Copied")
        tab.click("Size")
        tab.press("Control+v")
        assert tab.run("root.activeElement.value") == label

        for key in ("Control+a", *"120x90"):  # These keys choose views, but not in a text field.
            tab.press(key)
        tab.click("Save picture")
        saved = browser.downloads / "vastmesh-001.png"
        eventually(lambda: tab.text() and saved.exists() and b"IEND" in saved.read_bytes())
        assert shows(np.array(Image.open(saved)), served.expected((120, 90)))
        assert not list(Path().glob("*.png"))


def test_fingers_on_a_phone(browser, serve, boxes):
    served = serve(scene_of(boxes), vm.Camera.look_at((0, 0, 12), (0, 0, 0)))
    viewer = served.viewer
    with browser.open(served.url, PHONE, has_touch=True) as tab:
        tab.wait_for("finished")
        tab.touch([(195, 320)])
        tab.wait_for(MARKUP, ".cards")
        point = viewer.picked.position
        tab.tap("Close")

        def is_at(pixel, depth):
            seen = *viewer.camera.project(point), 20 * viewer.camera.depth_of(point)
            return np.allclose(seen, (*pixel, 20 * depth), atol=1.5)

        tab.touch([(170, 320), (160, 330), (165, 350)], [(220, 320), (240, 330), (265, 350)])
        eventually(lambda: is_at((215, 350), 11.5 / 2))
        served.is_shown(tab, PHONE)
        tab.touch([(215, 350)], times=2)
        eventually(lambda: is_at((195, 320), 0.4 * 11.5 / 2))
        before = viewer.camera
        tab.touch([(100, 200), (150, 200), (200, 200)])
        eventually(lambda: forward(viewer.camera) @ forward(before) < 0.9)

        tab.tap("Controls")
        tab.tap(f"Highlight {MARKUP}")
        eventually(lambda: viewer.workspace.outline.highlighted == (0, 1))
        tab.tap("Help")
        tab.wait_for("Shift steps back")
        tab.run("all('details').forEach((node) => node.open = true)")
        reached = tab.run("""all("button, input, select, summary, p, .text")
            .filter((node) => node.checkVisibility({ visibilityProperty: true }))
            .map((node) => {
                node.scrollIntoView({ block: "center" });
                const { left, right, top, bottom } = node.getBoundingClientRect();
                const hit = root.elementFromPoint((left + right) / 2, (top + bottom) / 2);
                return [node.outerHTML, left >= 0 && right <= 390 && node.contains(hit)];
            })""")
        assert len(reached) > 60 and [markup for markup, is_whole in reached if not is_whole] == []
        assert tab.run("all('img').length") == 0


def test_each_page_has_its_own_true_picture(chromium, serve, rainbow):
    served = serve(scene_of(rainbow))
    with chromium.open(served.url, (600, 200)) as wide:
        wide.wait_for("finished")
        camera = served.viewer.camera
        with chromium.open(served.url, (300, 420)) as tall:
            served.is_shown(tall, (300, 420))
            assert served.viewer.camera == camera
            tall.mouse((150, 210), (200, 210))
            tall.press("4")
            served.is_shown(tall, (300, 420), view="lod")
            served.is_shown(wide, (600, 200), view="lod")


def test_a_page_whose_input_waits_does_not_say_finished(chromium, serve, rainbow):
    served = serve(scene_of(rainbow))
    with chromium.open(served.url, DESKTOP) as tab:
        tab.wait_for("finished")
        with served.viewer.workspace.lock:
            tab.press("f")
            eventually(lambda: "finished" not in tab.text(".status"))
        tab.wait_for("finished")


def test_over_a_slow_link_nothing_piles_up(chromium, serve):
    noise = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    wall = square(material=vm.Material(base_color_texture=vm.Texture(noise)))
    served = serve(scene_of(wall), vm.Camera.look_at((0, 0, 2), (0, 0, 0)))
    viewer, port, size = served.viewer, urlsplit(served.url).port, (240, 180)
    with SlowLink(port, delay_s=0.15, bytes_per_s=64_000) as link:
        url = served.url.replace(f":{port}/", f":{link.port}/")
        with chromium.open(url, size) as tab:
            eventually(lambda: tab.text(".curtain") == "")
            link.longest_wait_s = 0
            # A quick wheel: 2,000 turns that would take the link four seconds to carry.
            tab.run("""(async () => {
                for (let turn = 0; turn < 2000; turn++) {
                    const fields = { deltaY: 0.1, clientX: 120, clientY: 90 };
                    all("canvas")[0].dispatchEvent(new WheelEvent("wheel", fields));
                    if (turn % 20 == 0) await new Promise((done) => setTimeout(done, 10));
                }
            })()""")
            eventually(lambda: viewer.camera.position[2] == pytest.approx(2 * 2**0.5, abs=0.01))
            covered = np.isfinite(served.expected(size).depth)

            def shows_the_wall():
                """As the JPEGs do. The lossless picture takes this link seconds more."""
                is_bright = tab.picture()[..., :3].mean(axis=2) > 50
                return (is_bright == covered).mean() > 0.96

            eventually(shows_the_wall)
            assert link.longest_wait_s < 0.8


def test_the_command_serves_watches_and_ends(chromium, rainbow, reference, tmp_path):
    name = f"{MARKUP}$fps.vmesh"
    shutil.copy(rainbow.location, name)
    with Program("-m", "vastmesh", "view", name, "--serve", "--watch", cwd=tmp_path) as program:
        url = program.line_with("http")
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", url)
        with chromium.open(url, DESKTOP) as tab:
            tab.wait_for("finished")
            assert tab.page.title() == f"{name} - vastmesh"
            tab.page.get_by_role("combobox", name="View").select_option("Unlit")
            tab.press("c")
            expected = reference(camera_in(program.line_with("camera =")), view="unlit")
            eventually(lambda: shows(tab.picture(), expected))
            Path("damaged").write_text("half a file")
            Path("damaged").replace(name)
            tab.wait_for("Not reloaded", ".notices")
            tab.page.reload()
            tab.wait_for(name, ".notices")
            eventually(lambda: shows(tab.picture(), expected))
            assert tab.run("all('img').length") == 0
            program.interrupt()
            tab.wait_for("ended")


CELLS = (
    "import vastmesh as vm\n"
    "scene = vm.Scene()\n"
    "scene.add(vm.open({location!r}))\n"
    "widget = vm.view(scene, size=(790, 320))\n"
    "widget",
    "scene.lighting = vm.Lighting(background=(255, 255, 255))",
)


def test_the_widget_in_a_notebook(chromium, rainbow, reference, tmp_path):
    cells = [nbformat.v4.new_code_cell(cell.format(location=rainbow.location)) for cell in CELLS]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), "look.ipynb")
    token = secrets.token_hex(16)
    names = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    folders = {name: str(tmp_path / name.lower()) for name in names}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    with Program(
        "-m", "notebook", *options, cwd=tmp_path, JUPYTER_TOKEN=token, **folders
    ) as server:
        server.line_with("is running at")
        (record,) = eventually(lambda: list(tmp_path.glob("jupyter_runtime_dir/jpserver-*.json")))
        port = json.loads(record.read_text())["port"]
        url = f"http://127.0.0.1:{port}/notebooks/look.ipynb?token={token}"
        with chromium.open(url, (1100, 900)) as tab:
            page = tab.page
            status = "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus"
            page.wait_for_function(f"{status} == 'idle'")

            def run_cell(index):
                page.locator(".jp-Cell .cm-content").nth(index).click()
                page.keyboard.press("Control+Enter")

            run_cell(0)
            tab.wait_for("finished")
            box = page.locator(".jp-OutputArea canvas").bounding_box()
            x, y = box["x"] + 240, box["y"] + 160
            start = tab.text("aside .copyable")
            tab.mouse((x, y), (x - 50, y + 10), (x - 100, y + 20))
            for key in "x2x":  # Jupyter would cut the cell, and make a heading of the next.
                tab.press(key)
            eventually(lambda: tab.text("aside .copyable") != start)

            def is_shown():
                camera = camera_in(tab.text("aside .copyable"))
                return shows(tab.picture(), reference(camera, view="unlit"))

            eventually(is_shown)
            run_cell(1)
            eventually(lambda: np.all(tab.picture()[5, 5, :3] == 255))
            assert page.locator(".jp-OutputArea", has_text="Traceback").count() == 0
            tab.complaints.clear()  # Jupyter has its own.
        server.process.terminate()
        server.process.wait()


def test_a_widget_that_nobody_sees_gives_back_its_memory(fly, rainbow, monkeypatch):
    from vastmesh.viewer.backends import notebook

    monkeypatch.setattr(notebook, "_SLEEP_AFTER_S", 0)
    viewer = fly(rainbow).viewer
    renderer, widget = viewer.renderer, notebook.ViewerWidget(viewer, None)
    eventually(lambda: viewer.renderer is not renderer)
    widget.close()
    with pytest.raises(vm.ClosedError):
        renderer.load(rainbow)
    assert viewer.is_closed
