// Builds elements. A string child is always text, so no name or answer can become markup.

/** `tag` may have classes, as in "p.hint". `properties` are the DOM's, or attributes with a "-". */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  fill(element, ...children);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  return element;
}

/** Replaces the children. Lists are flattened, and what is null, false or empty is left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
}

export const button = (style, text, onclick) => h(`button.${style}`, { type: "button", onclick }, text);

export const labelled = (text, control) => h("label.field", {}, h("span", {}, text), control);

export const problem = (error) => h("p.problem", { role: "alert" }, error.message);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function sizeOf({ size }) {
  if (size < 1000) return count(size, "byte");
  return size < 1e6 ? `${Math.round(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

/** A choice of a few, as radio buttons. */
export function switcher(title, choices, onchange) {
  const option = (choice, index) => {
    const radio = h("input", { type: "radio", name: title, checked: !index });
    radio.onchange = () => onchange(choice);
    return h("label", {}, radio, h("span", {}, choice));
  };
  return h("div.switcher", { role: "radiogroup", "aria-label": title }, choices.map(option));
}

/** Calls `use` with an address that lasts for as long as the browser needs to start on it. */
function withAddress(blob, use) {
  const address = URL.createObjectURL(blob);
  use(address);
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

export function download(blob, name) {
  withAddress(blob, (href) => h("a", { href, download: name }).click());
}

/** It removes itself if the bytes are no picture. */
export function picture(blob, alt) {
  const image = h("img.picture", { alt, onerror: () => image.remove() });
  withAddress(blob, (address) => (image.src = address));
  return image;
}
