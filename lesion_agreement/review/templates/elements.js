// Elements are made only here, and strings enter them only as text.

const byId = (id) => document.getElementById(id);
const update = (id, properties) => Object.assign(byId(id), properties);

/**
 * `name` is a tag with its classes, as in "p.about.muted". Each part is a child, or an object of properties, of
 * which those with a hyphen are attributes. Empty parts and properties of null are left out.
 */
function element(name, ...parts) {
  const [tag, ...classes] = name.split(".");
  const made = Object.assign(document.createElement(tag), { className: classes.join(" ").trim() });
  for (const part of parts.flat().filter(Boolean)) {
    if (part.constructor !== Object) made.append(part);
    else {
      for (const [key, value] of Object.entries(part).filter(([, value]) => value !== null))
        key.includes("-") ? made.setAttribute(key, value) : (made[key] = value);
    }
  }
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const capitalized = (text) => text[0].toUpperCase() + text.slice(1);
const listed = (texts) => texts.filter(Boolean).join(" · ");
