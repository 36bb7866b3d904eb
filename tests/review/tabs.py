"""The page in a tab of Chromium, opened from disk, and used through its keys, buttons and pointers."""

import base64
import io

from PIL import Image
from playwright.sync_api import expect

from lesion_agreement.data.decisions.table import read_decisions
from tests.review.pages import HEIGHT, WIDTH

expect.set_options(timeout=30_000)
ON_SCREEN = """(points) => {
  const [{ x, y, scale }, stage] = [review.viewer, byId("stage").getBoundingClientRect()];
  return points.map((point) => [stage.x + x + point[0] * scale, stage.y + y + point[1] * scale]);
}"""


class Tab:
    def __init__(self, context, file, faults):
        self.page, self.dialogs = context.new_page(), []
        self.page.on("pageerror", lambda error: faults.append(error))
        self.page.on("console", lambda message: faults.append(message.text))
        self.page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
        self.page.on("dialog", lambda dialog: (self.dialogs.append(dialog.type), dialog.accept()))
        self.page.on("filechooser", lambda _: None)  # or a key could come before Playwright listens
        self.page.goto(file.as_uri())
        self.shows()

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def shows(self, image_id=None):
        if image_id:
            expect(self["#stage"]).to_have_attribute("data-image", image_id)
        expect(self["#stage[data-image]:not([data-image=''])"]).to_be_visible()

    def press(self, keys, shows=None):
        for key in keys.split():
            self.page.keyboard.press(key)
        if shows:
            self.shows(shows)

    def note(self, text):
        self.press("n")
        self.page.keyboard.insert_text(text[:1])
        self.page.keyboard.insert_text(text[1:])
        self.press("Enter")

    def sign(self, name):
        self["#reviewer"].fill(name)
        self.press("Enter")

    def on_screen(self, points):
        return self.page.evaluate(ON_SCREEN, [list(map(float, point)) for point in points])

    def stroke(self, points):
        """Drags the mouse through these points of the photograph."""
        first, *rest = self.on_screen(points)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in rest:
            self.page.mouse.move(*point)
        self.page.mouse.up()

    def reload(self, shows):
        self.page.reload()
        self.shows(shows)

    def save(self):
        with self.page.expect_download() as download:
            self.press("s")
        assert download.value.suggested_filename == "decisions.csv"
        return download.value.path()

    def decided(self):
        return [row[:3] for row in read_decisions([self.save()])]

    def load(self, content, says):
        buffer = content if isinstance(content, bytes) else content.encode()
        self["#notice-text"].evaluate("notice => (notice.textContent = '')")
        with self.page.expect_file_chooser() as chooser:
            self.press("l")
        chooser.value.set_files({"name": "theirs.csv", "mimeType": "text/csv", "buffer": buffer})
        expect(self["#notice"]).to_contain_text(says)

    def listed(self):
        return self[".row .cut"].all_text_contents()

    def drawn(self, canvas="outlines"):
        """The canvas, cut to where the unzoomed image must lie and brought to four times its size."""
        size, pixels = self[f"#{canvas}"].evaluate("c => [[c.width, c.height], c.toDataURL()]")
        spare = (size[1] - size[0] * HEIGHT / WIDTH) / 2
        box = 0, spare, size[0], size[1] - spare
        return Image.open(io.BytesIO(base64.b64decode(pixels.partition(",")[2]))).resize(
            (4 * WIDTH, 4 * HEIGHT), Image.Resampling.BOX, box
        )

    def outline_at(self, x):
        """The colour that crosses this column halfway down, roughly; None for none."""
        drawn = self.drawn()
        found = [drawn.getpixel((4 * x + beside, y)) for beside in (-1, 0) for y in range(110, 130)]
        *color, alpha = max(found, key=lambda pixel: pixel[3])
        return tuple(round(value / max(color)) for value in color) if alpha else None
