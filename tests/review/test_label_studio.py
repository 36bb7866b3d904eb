"""The round trip through a real Label Studio on loopback, and its editor. Run by `make test-label-studio`."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from lesion_agreement import api
from lesion_agreement.pixels.reading import read_mask
from tests.review.panel import photograph, save

pytestmark = pytest.mark.label_studio

WIDTH, HEIGHT = 1500, 1000
USER, PASSWORD = "annotator@example.com", secrets.token_hex(8)
NOTE = "too small <b>here</b> & $there"
SILENT = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
}


def lesion():
    """With a hole and a second part, which a polygon would lose."""
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    distance = np.hypot(x - 600, y - 400)
    return (distance < 250) & (distance > 60) | (np.hypot(x - 1300, y - 150) < 40)


@pytest.fixture
def keys(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    files = {
        "1 brushed.tif": {},
        "2_polygon.jpg": {"exif": turned},
        "3_untouched.jpg": {},
        "4_unopened.png": {},
    }
    for seed, (name, options) in enumerate(files.items()):
        path = save(photograph(seed, (WIDTH, HEIGHT)), tmp_path / "data" / "images" / name, **options)
        save(lesion(), tmp_path / "data" / "masks" / f"{path.stem}.png")
    rows = [f"{name},,redo,{NOTE}" for name in files]
    (table := tmp_path / "decisions.csv").write_text("\n".join(["image_id,mask,decision,note", *rows]))
    return f"data.root={tmp_path / 'data'}", f"data.decisions={table}", f"cache_dir={tmp_path / 'cache'}"


@pytest.fixture
def folder(keys, tmp_path):
    return api.review(*keys, "redraw=label_studio", f"output_dir={tmp_path / 'review'}").folder


@pytest.fixture
def address(folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = SILENT | {"LOCAL_FILES_SERVING_ENABLED": "true", "LOCAL_FILES_DOCUMENT_ROOT": str(folder)}
    command = [os.environ["LABEL_STUDIO"], "start", "--no-browser", "--internal-host", "127.0.0.1"]
    command += [
        "--port",
        str(port),
        "--data-dir",
        tmp_path / "studio",
        "--username",
        USER,
        "--password",
        PASSWORD,
    ]
    environment = os.environ | {f"LABEL_STUDIO_{key}": value for key, value in settings.items()}
    (tmp_path / "studio").mkdir()
    with subprocess.Popen(command, env=environment, cwd=tmp_path / "studio") as server:
        try:
            for _ in range(600):
                assert server.poll() is None
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture
def page(address):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])
        page = browser.new_page(base_url=address, viewport={"width": 1500, "height": 1100})
        page.set_default_timeout(60_000)
        # For its tips, the server would ask another host.
        page.route(
            lambda url: not url.startswith(address) or "heidi-tips" in url, lambda route: route.abort()
        )
        page.goto("/user/login")
        page.fill("[name=email]", USER)
        page.fill("[name=password]", PASSWORD)
        with page.expect_navigation():
            page.press("[name=password]", "Enter")
        yield page
        browser.close()


def posted(page, path, **content):
    response = page.request.post(path, **content)
    assert response.ok, response.text()
    return response.json()


def next_task(page, aspect=WIDTH / HEIGHT):
    """Selects the present outline. Returns the function from shares of the image to points of the page."""
    page.wait_for_timeout(4000)  # the editor draws the image, and then the prediction
    page.get_by_text(NOTE).last.wait_for()
    page.locator("[class*=outliner-item__title]").first.click()
    canvas = page.locator(".konvajs-content canvas").first
    box = canvas.bounding_box()
    height = min(box["height"], box["width"] / aspect)  # the image lies in the canvas's corner
    return lambda x, y: (box["x"] + x * height * aspect, box["y"] + y * height)


def submit(page):
    with page.expect_response(lambda each: "/annotations" in each.url and each.request.method == "POST"):
        page.get_by_role("button", name="Submit").first.click()


def test_what_is_drawn_in_the_editor_replaces_the_masks(keys, folder, page, tmp_path, caplog):
    config = (folder / "config.xml").read_text()
    project = posted(page, "/api/projects", data={"title": "Redraw", "label_config": config})["id"]
    posted(page, "/api/storages/localfiles", data={"project": project, "path": str(folder / "images")})
    upload = {
        "name": "tasks.json",
        "mimeType": "application/json",
        "buffer": (folder / "tasks.json").read_bytes(),
    }
    assert (
        posted(page, f"/api/projects/{project}/import", multipart={"file": upload})["prediction_count"] == 4
    )

    page.goto(f"/projects/{project}/data")
    page.get_by_role("button", name="Label All Tasks").click()
    at = next_task(page)
    for tool, height in ("b", 0.85), ("e", 0.55):  # the brush, and the eraser
        page.keyboard.press(tool)
        page.mouse.move(*at(0.2, height))
        page.mouse.down()
        page.mouse.move(*at(0.8, height), steps=10)
        page.mouse.up()
        page.wait_for_timeout(1000)
    submit(page)

    at = next_task(page, HEIGHT / WIDTH)
    page.keyboard.press("Backspace")
    page.keyboard.press("2")
    for corner in (0.1, 0.5), (0.6, 0.5), (0.6, 0.9), (0.1, 0.9), (0.1, 0.5):
        page.mouse.click(*at(*corner))
        page.wait_for_timeout(500)
    submit(page)

    next_task(page)
    submit(page)

    export = page.request.get(f"/api/projects/{project}/export?exportType=JSON")
    (back := tmp_path / "project.json").write_bytes(export.body())
    assert len(json.loads(export.body())) == 3
    dataset = api.load_dataset(*keys, f"data.corrections={back}")
    assert list(dataset.images["image_id"]) == ["1 brushed", "2_polygon"]
    assert "came back unchanged, and still wait to be redrawn: 3_untouched." in caplog.text

    brushed, polygon = (read_mask(source).lesion for source in dataset.mask_cache.sources)
    assert brushed[850, 310:1190].all() and not brushed[550].any() and not brushed[950:].any()
    assert (brushed ^ lesion())[:520].sum() < 0.002 * lesion().sum()
    shown = np.zeros((WIDTH, HEIGHT), bool)  # the tag makes it a portrait
    shown[750:1350, 100:600] = True
    assert (np.rot90(polygon, -1) ^ shown).sum() < 0.02 * shown.sum()
