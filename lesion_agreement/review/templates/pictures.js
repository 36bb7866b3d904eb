// The pictures follow the script in the file, and each is decoded only when it is about to be shown.

const PICTURES_HELD = 6;
const SHAPES_HELD = 100;
const heldPictures = new Map();

/** What `make` gave for this key, if it is among the last `most` that were asked for. */
function held(store, most, key, make) {
  const value = store.get(key) ?? make();
  store.delete(key);
  store.set(key, value);
  if (store.size > most) store.delete(store.keys().next().value);
  return value;
}

/** A promise of {photo, masks, draft, shapeOf}, or of null where the file ends before it. */
function loadPicture(index) {
  return held(heldPictures, PICTURES_HELD, index, () => decodePicture(index));
}

async function decodePicture(index) {
  const whole = () => byId(`picture-${index}`)?.nextSibling?.previousSibling;
  while (!whole() && document.readyState === "loading") await new Promise((wake) => setTimeout(wake, 20));
  if (!whole()) return null;
  const { jpeg, masks, draft } = JSON.parse(whole().textContent);
  const photo = element("img", { src: `data:image/jpeg;base64,${jpeg}` });
  await new Promise((loaded) => (photo.onload = photo.onerror = loaded));
  if (!photo.naturalWidth) return null;
  const shapes = new Map();
  const shapeOf = (outline) =>
    held(shapes, SHAPES_HELD, outline, () => {
      const rings = ringsOf(outline, photo.naturalWidth, photo.naturalHeight);
      const area = areaOf(rings) / (photo.naturalWidth * photo.naturalHeight);
      return { path: pathOf(rings), corners: rings.flat(), area };
    });
  return { photo, masks, draft, shapeOf };
}

function pathOf(lines, closed = true) {
  const path = new Path2D();
  for (const line of lines) {
    path.moveTo(...line[0]);
    for (const point of line) path.lineTo(...point);
    if (closed) path.closePath();
  }
  return path;
}
