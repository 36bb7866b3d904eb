"""The page in Firefox, which Playwright cannot drive unless it built it. WebDriver BiDi can."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest
from websockets.sync.client import connect

from lesion_agreement.data.decisions.table import read_decisions
from tests.review.tabs import ON_SCREEN
from tests.review.test_page_tools import SQUARE, TRIANGLE, Clinic, filled, jaccard

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = pytest.mark.skipif(not FIREFOX, reason="Firefox is not on the PATH")
# Under remote control Firefox turns off its updates and reports. These do so from the start, and go offline.
PREFERENCES = {
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "app.normandy.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "nimbus.rollouts.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "security.fileuri.strict_origin_policy": True,  # as users have it; remote control would turn it off
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}


def eventually(find):
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Firefox:
    def __init__(self, socket):
        self.socket, self.logged = socket, []
        self.ask("session.new", capabilities={})
        self.ask("session.subscribe", events=["log.entryAdded"])
        self.context = self.ask("browsingContext.create", type="tab")["context"]
        self.ask("browsingContext.setViewport", context=self.context, viewport={"width": 1200, "height": 700})

    def ask(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (answer := json.loads(self.socket.recv(120)))["type"] == "event":
            self.logged.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    def evaluate(self, expression):
        place = {"target": {"context": self.context}, "awaitPromise": True}
        return self.ask("script.evaluate", expression=expression, **place)["result"]

    def shows(self, image_id):
        eventually(lambda: self.evaluate("byId('stage').dataset.image").get("value") == image_id)

    def open(self, file, image_id):
        self.ask("browsingContext.navigate", context=self.context, url=file.as_uri(), wait="complete")
        self.shows(image_id)

    def press(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.act({"type": "key", "id": "keys", "actions": actions})

    def stroke(self, points, kind):
        placed = json.loads(self.evaluate(f"JSON.stringify(({ON_SCREEN})({json.dumps(points)}))")["value"])
        first, *rest = ({"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in placed)
        actions = [first, {"type": "pointerDown", "button": 0}, *rest, {"type": "pointerUp", "button": 0}]
        self.act({"type": "pointer", "id": kind, "parameters": {"pointerType": kind}, "actions": actions})

    def act(self, source):
        self.ask("input.performActions", context=self.context, actions=[source])


@contextmanager
def firefox(folder):
    (profile := folder / "profile").mkdir()
    preferences = PREFERENCES | {"browser.download.dir": str(folder)}
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in preferences.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = (
        FIREFOX,
        "--headless",
        "--no-remote",
        "--profile",
        profile,
        "--remote-debugging-port=0",
        "about:blank",
    )
    address = profile / "WebDriverBiDiServer.json"
    settings = {"HOME": str(folder), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}  # lets that server be replaced
    with subprocess.Popen(command, env=os.environ | settings) as process:
        try:
            port = json.loads(eventually(lambda: address.exists() and address.read_text()))["ws_port"]
            with connect(
                f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=120, ping_interval=None
            ) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


def test_drawing_saving_and_loading_in_firefox(tmp_path):
    clinic, saved = Clinic(tmp_path), tmp_path / "decisions.csv"
    (theirs := tmp_path / "theirs.csv").write_text(
        "image_id;mask;decision;reviewer\nnone;;drop;Zoë", "cp1252"
    )
    with firefox(tmp_path) as tab:
        tab.open(clinic.page, "draft")
        tab.stroke(bulge := [(190, 70), (240, 70), (240, 130), (190, 130)], "mouse")
        tab.press("qqukd")
        tab.shows("none")
        tab.stroke(TRIANGLE, "touch")
        tab.evaluate("review.storage.read().then(() => {})")
        tab.open(shutil.copy(clinic.page, tmp_path / "moved.html"), "draft")
        assert f"unsaved work as {clinic.page}" in tab.evaluate("byId('notice').innerText")["value"]
        tab.open(clinic.page, "none")  # the work outlasts the page

        tab.ask(
            "input.setFiles", context=tab.context, element=tab.evaluate("byId('file')"), files=[str(theirs)]
        )
        eventually(lambda: "disagree on none" in tab.evaluate("byId('notice').innerText")["value"])
        tab.press("ks")
        eventually(lambda: saved.exists() and saved.stat().st_size)
        assert not tab.logged
    assert [row.decision for row in read_decisions([saved])] == ["draw", "drop", "draw", "drop"]
    assert jaccard(clinic.drawn([theirs, saved])[0], filled(SQUARE) | filled(bulge)) > 0.985
    assert jaccard(clinic.drawn([theirs, saved], "none")[0], filled(TRIANGLE)) > 0.98
