"""Time `review`, and its page in Chromium (targets with 2,000 images: opens in 2 s, steps in 0.1 s, and
shows a stroke in 0.05 s).

A time runs from the navigation or the key press until the frame after the one that shows the image, and
from the end of a stroke until the frame after the one that shows the new outline.
Chromium draws without a GPU, in a window of 1366x768, with its storage on disk. CPU time is that of
all its processes, and for a step or stroke also of the page's own thread, which the reviewer waits for.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.browser import CHROMIUM, LAUNCH
from benchmarks.processes import timed_command

STEPS, STROKES = 100, 48
WATCH = """
let pressed = 0, last, report;
const expect = () => (window.shown = new Promise((resolve) => (report = resolve)));
expect();
addEventListener("keydown", (event) => { pressed = event.timeStamp; expect(); }, true);
const reportFrame = () =>
  requestAnimationFrame(() => setTimeout(() => report((performance.now() - pressed) / 1000)));
new MutationObserver(([{ target }]) => {
  if (!target.dataset.image || target.dataset.image === last) return;
  last = target.dataset.image;
  reportFrame();
}).observe(document, { subtree: true, attributeFilter: ["data-image"] });
const timeFrame = (event) => { pressed = event.timeStamp; expect(); reportFrame(); };
addEventListener("pointerup", timeFrame, true);
addEventListener("keydown", (event) => event.key === "w" && timeFrame(event), true);
"""
# On the screen, an arc that leaves the selected outline at one corner and meets it again at another.
ARC = """() => {
  const { corners } = review.picture.shapeOf(review.editor.subject.outline);
  const [from, to] = [corners[0], corners[corners.length >> 2]].map((corner) => corner ?? [0, 0]);
  const [{ x, y, scale }, stage] = [review.viewer, byId("stage").getBoundingClientRect()];
  return Array.from({ length: 13 }, (_, at) => {
    const [along, aside] = [at / 12, 0.3 * Math.sin((Math.PI * at) / 12)];
    const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
    const point = [from[0] + along * dx - aside * dy, from[1] + along * dy + aside * dx];
    return [stage.x + x + scale * point[0], stage.y + y + scale * point[1]];
  });
}"""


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

        thread = context.new_cdp_session(page)
        thread.send("Performance.enable", {"timeDomain": "threadTicks"})

        def cpu_times() -> np.ndarray:
            metrics = {
                each["name"]: each["value"] for each in thread.send("Performance.getMetrics")["metrics"]
            }
            return np.array([cpu_time(), metrics["TaskDuration"]])

        def opening(title: str) -> None:
            page.goto("about:blank")
            page.wait_for_timeout(10_000)  # the browser's own start is not the page's
            before = cpu_time()
            page.goto(path.as_uri(), wait_until="commit")
            print(f"    {title}: {page.evaluate('shown'):.2f} s ({cpu_time() - before:.2f} s of CPU time)")

        def timed(action: Callable[[], None]) -> list[float]:
            before = cpu_times()
            action()
            return [page.evaluate("shown"), *(cpu_times() - before)]

        def report(title: str, times: list[list[float]]) -> None:
            seconds, cpu_seconds, of_page = np.transpose(times)
            median, high, longest = np.percentile(seconds, [50, 95, 100])
            print(
                f"    {title}: median {median:.3f} s, 95th percentile {high:.3f} s, longest {longest:.3f} s "
                f"({cpu_seconds.mean():.3f} s of CPU time each, {of_page.mean():.3f} s in the page's thread)"
            )

        def steps(title: str, key: str) -> None:
            report(title, [timed(lambda: page.keyboard.press(key)) for _ in range(STEPS)])

        def mending() -> None:
            strokes, growths = [], []
            page.keyboard.press("e")
            for _ in range(STROKES):
                timed(lambda: page.keyboard.press("ArrowRight"))
                page.keyboard.press("1")
                first, *rest = page.evaluate(ARC)
                page.mouse.move(*first)
                page.mouse.down()
                for point in rest:
                    page.mouse.move(*point)
                stroke = timed(page.mouse.up)
                if page.text_content("#last-action") == "Mended":  # not on an empty mask
                    strokes.append(stroke)
                    growths.append(timed(lambda: page.keyboard.press("w")))
                page.keyboard.press("Escape")
            report(f"a stroke that mends (target 0.05 s; {len(strokes)} of them)", strokes)
            report("a step of growing", growths)

        opening("opening (target 2 s)")
        steps("a decision and the next image, from then on (target 0.1 s)", "k")
        page.wait_for_load_state()
        mending()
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
