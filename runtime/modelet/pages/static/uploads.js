// The editors that take files.

import { fill, h, picture, sizeOf } from "./dom.js";

/** It shows the file that its input holds, and nothing else is ever sent. */
function dropZone({ what, accept = "", hint }) {
  const input = h("input", { type: "file", accept, "aria-label": `Choose ${what}` });
  const shown = h("div");
  const element = h("label.drop", {}, input, shown);

  function draw() {
    const [file] = input.files;
    element.classList.toggle("filled", Boolean(file));
    if (!file) return fill(shown, h("b", {}, `Drop ${what} here, or choose one`), hint && h("small", {}, hint));
    const preview = file.type.startsWith("image/") && picture(file, "The chosen picture");
    fill(shown, preview, h("b", {}, file.name), h("small", {}, `${sizeOf(file)} · Replace it with ${what}`));
  }

  input.oninput = draw;
  element.ondragover = (event) => {
    event.preventDefault();
    element.classList.add("over");
  };
  element.ondragleave = () => element.classList.remove("over");
  element.ondrop = (event) => {
    event.preventDefault();
    element.classList.remove("over");
    const [file] = event.dataTransfer.files;
    if (!file) return;
    const one = new DataTransfer();
    one.items.add(file);
    input.files = one.files;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  };
  draw();
  return {
    element,
    read() {
      if (!input.files.length) throw new Error(`Choose ${what} first.`);
      return input.files[0];
    },
  };
}

function editorOf(title, kind, wanted) {
  const zones = wanted.map(dropZone);
  return {
    title,
    element: zones.map((each) => each.element),
    read: () => ({ kind, files: zones.map((each) => each.read()) }),
  };
}

export function pictureEditor() {
  const accept = "image/jpeg,image/png,image/webp";
  return editorOf("Picture", "bytes", [{ what: "a picture", accept, hint: "JPEG, PNG or WebP" }]);
}

export function uploadEditor({ upload, inputs, fields, has_names }) {
  if (upload === "bytes") return editorOf("File", upload, [{ what: "a file", hint: "The model gets its bytes." }]);
  if (upload === "npy") {
    const wanted = inputs.map(({ name, type }) => ({ what: `a .npy file for ${name}`, accept: ".npy", hint: type }));
    return editorOf(".npy file", upload, wanted);
  }
  const names = fields.slice(0, 12).map((each) => each.name).join(", ") + (fields.length > 12 ? ", …" : "");
  const hint = has_names ? `With a header that names ${names}` : `With a header, and ${fields.length} columns`;
  return editorOf("CSV file", upload, [{ what: "a CSV file", accept: ".csv,.tsv,.txt", hint }]);
}
