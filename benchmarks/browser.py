"""How Playwright starts the machine's own Chromium, for the review page's benchmark and tests."""

import shutil

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_OFFLINE = "quic background-networking component-update sync"
LAUNCH = {
    "executable_path": CHROMIUM,
    "args": ["--disable-gpu", "--no-first-run", *(f"--disable-{name}" for name in _OFFLINE.split())],
}
