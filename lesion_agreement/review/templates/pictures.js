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
  const { jpeg, masks, network } = JSON.parse(whole().textContent);
  const photo = element("img", { src: `data:image/jpeg;base64,${jpeg}` });
  await new Promise((loaded) => (photo.onload = photo.onerror = loaded));
  if (!photo.naturalWidth) return null;
  const onPhoto = ({ width, height, path, box, area }) => {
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
