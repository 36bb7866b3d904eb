// The pictures follow the script in the file, and each is decoded only when it is about to be shown.

const PICTURES_HELD = 6;
const heldPictures = new Map();

/** A promise of {photo, masks, network}, or of null where the file ends before it. */
function loadPicture(index) {
  const picture = heldPictures.get(index) ?? decodePicture(index);
  heldPictures.delete(index);
  heldPictures.set(index, picture);
  if (heldPictures.size > PICTURES_HELD) heldPictures.delete(heldPictures.keys().next().value);
  return picture;
}

async function decodePicture(index) {
  const whole = () => byId(`picture-${index}`)?.nextSibling?.previousSibling;
  while (!whole() && document.readyState === "loading") await new Promise((wake) => setTimeout(wake, 20));
  if (!whole()) return null;
  const { jpeg, masks, draft: network } = JSON.parse(whole().textContent);
  const photo = element("img", { src: `data:image/jpeg;base64,${jpeg}` });
  await new Promise((loaded) => (photo.onload = photo.onerror = loaded));
  if (!photo.naturalWidth) return null;
  const onPhoto = (outline) => {
    const [, path, width, height] = /^(.*?) ?(\d+)x(\d+)$/.exec(outline);
    let [box, area] = [[Infinity, Infinity, 0, 0], 0];
    for (const ring of path.split("z").slice(0, -1)) {
      let [x, y, ...steps] = ring.match(/-?\d+/g).map(Number);
      const first = [x, y];
      for (let at = 0; at <= steps.length; at += 2) {
        const [dx, dy] = at < steps.length ? steps.slice(at, at + 2) : [first[0] - x, first[1] - y];
        area += (x * dy - y * dx) / (2 * width * height);
        [x, y] = [x + dx, y + dy];
        box = [Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y)];
      }
    }
    area = Math.abs(area);
    const scales = [photo.naturalWidth / width, photo.naturalHeight / height];
    const scaled = new Path2D();
    scaled.addPath(new Path2D(path), new DOMMatrix().scale(...scales));
    return {
      path: scaled,
      text: path,
      box: path ? box.map((value, at) => value * scales[at % 2]) : null,
      area,
    };
  };
  return {
    photo,
    masks: new Map(Object.entries(masks).map(([name, outline]) => [name, onPhoto(outline)])),
    network: network && onPhoto(network),
  };
}
