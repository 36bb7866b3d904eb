"""Time `review`, and its page in Chromium (targets with 2,000 images: opens in 2 s, steps in 0.1 s).

A time runs from the navigation or the key press until the frame after the one that shows the image.
Chromium draws without a GPU, in a window of 1366x768, with its storage on disk. CPU time is that of
all its processes.
"""

import argparse
import json
import re
import sys
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.browser import CHROMIUM, LAUNCH
from benchmarks.processes import timed_command

STEPS = 100
WATCH = """
let pressed = 0, last, report;
const expect = () => (window.shown = new Promise((resolve) => (report = resolve)));
expect();
addEventListener("keydown", (event) => { pressed = event.timeStamp; expect(); }, true);
new MutationObserver(([{ target }]) => {
  if (!target.dataset.image || target.dataset.image === last) return;
  last = target.dataset.image;
  requestAnimationFrame(() => setTimeout(() => report((performance.now() - pressed) / 1000)));
}).observe(document, { subtree: true, attributeFilter: ["data-image"] });
"""


def time_page(path: Path) -> None:
    print(f"  The page has {path.stat().st_size / 1e6:.0f} MB")
    with sync_playwright() as playwright, TemporaryDirectory() as profile:
        context = playwright.chromium.launch_persistent_context(
            profile, viewport={"width": 1366, "height": 768}, **LAUNCH
        )
        page, browser = context.new_page(), context.browser.new_browser_cdp_session()
        page.set_default_timeout(300_000)
        page.on("dialog", lambda dialog: dialog.accept())
        page.add_init_script(WATCH)

        def cpu_time() -> float:
            return sum(each["cpuTime"] for each in browser.send("SystemInfo.getProcessInfo")["processInfo"])

        def opening(title: str) -> None:
            page.goto("about:blank")
            page.wait_for_timeout(10_000)  # the browser's own start is not the page's
            before = cpu_time()
            page.goto(path.as_uri(), wait_until="commit")
            print(f"    {title}: {page.evaluate('shown'):.2f} s ({cpu_time() - before:.2f} s of CPU time)")

        def steps(title: str, key: str) -> None:
            times, before = [], cpu_time()
            for _ in range(STEPS):
                page.keyboard.press(key)
                times.append(page.evaluate("shown"))
            median, high, longest = np.percentile(times, [50, 95, 100])
            print(
                f"    {title}: median {median:.3f} s, 95th percentile {high:.3f} s, longest {longest:.3f} s "
                f"({(cpu_time() - before) / STEPS:.3f} s of CPU time each)"
            )

        opening("opening (target 2 s)")
        steps("a decision and the next image, from then on (target 0.1 s)", "k")
        page.wait_for_load_state()
        page.keyboard.press("a")
        steps("the same with the whole file read, and the disputed area", "d")
        page.evaluate("review.go(review.page.images.at(-1))")
        opening("opening again, at the last image")
        context.close()


def repeat_page(source: Path, path: Path, count: int) -> None:
    """A page that holds the images of `source` again and again. The browser shares no work between them."""
    head, *pictures = re.split(r'id="picture-\d+"', source.read_text("utf-8"))
    tail = pictures[-1][pictures[-1].index("</div>") :]
    pictures[-1] = pictures[-1].removesuffix(tail) + '<script type="application/json" '
    [listed] = re.findall(r'id="contents">(.*?)</script>', head)
    contents = json.loads(listed)
    images = islice(cycle(contents["images"]), count)
    contents["images"] = [image | {"id": f"copy{at}", "rank": at + 1} for at, image in enumerate(images)]
    with path.open("w", encoding="utf-8") as file:
        file.write(head.replace(listed, json.dumps(contents)))
        file.writelines(f'id="picture-{at}"{pictures[at % len(pictures)]}' for at in range(count))
        file.write(f"></script>{tail}")


def time_command(root: Path, folder: Path, *keys: str) -> Path:
    for state in "cold", "cached":
        places = f"data.root={root}", f"cache_dir={folder / 'cache'}", f"output_dir={folder / root.name}"
        timed_command(f"review, {state}", "review", *places, *keys)
    return folder / root.name / "review.html"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=Path("../shared/data"), help="holds lidc and isic_fullsize"
    )
    options = parser.parse_args()
    if not CHROMIUM:
        sys.exit("This needs Chromium on the PATH.")
    with TemporaryDirectory() as scratch:
        print("2,000 LIDC images of 128 pixels, with four masks each")
        time_page(time_command(options.data / "lidc", Path(scratch), "limit=2000"))
        print("16 full-size ISIC images")
        small = time_command(options.data / "isic_fullsize", Path(scratch))
        print("Their page, repeated to 2,000 images")
        repeat_page(small, Path(scratch, "large.html"), 2000)
        time_page(Path(scratch, "large.html"))
