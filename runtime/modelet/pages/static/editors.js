// What a request is typed in. Each editor has a `title` and an `element`. Its `read` gives the input or
// throws, and its `fill` takes an example's body.

import { button, h, labelled } from "./dom.js";
import { fieldsEditor } from "./fields.js";
import { object, parse, pretty } from "./json.js";
import { pictureEditor } from "./uploads.js";

const box = (rows, placeholder = "") => h("textarea", { rows, placeholder, dir: "auto" });

function textEditor(form) {
  const [text, pair] = [box(4), box(2)];
  const more = h("details.more", {}, h("summary", {}, "Add a second text"), labelled("Second text", pair));
  // Closing it empties it, so that nothing hidden is sent.
  more.ontoggle = () => {
    if (more.open || !pair.value) return;
    pair.value = "";
    pair.dispatchEvent(new Event("input", { bubbles: true }));
  };
  return {
    title: "Text",
    element: [labelled("Text", text), form.takes_pair && more],
    read: () => ({ json: object({ text: text.value, ...(pair.value && { textPair: pair.value }) }) }),
    fill(body) {
      text.value = body.get("text");
      pair.value = body.get("textPair") ?? "";
      more.open = Boolean(pair.value);
    },
  };
}

/** Any number of texts, each in a box of its own. */
function textList(noun) {
  const rows = h("div.texts");
  const boxes = () => [...rows.querySelectorAll("textarea")];
  const title = noun[0].toUpperCase() + noun.slice(1);

  function renumber() {
    [...rows.children].forEach((row, index) => {
      row.querySelector("textarea").ariaLabel = `${title} ${index + 1}`;
      row.querySelector("button").ariaLabel = `Remove ${noun} ${index + 1}`;
    });
    rows.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function append(value) {
    const remove = button("quiet", "×", () => {
      row.remove();
      add.focus();
      renumber();
    });
    const row = h("div", {}, Object.assign(box(1), { value }), remove);
    rows.append(row);
    renumber();
  }

  const add = button("plain", `Add a ${noun}`, () => {
    append("");
    boxes().at(-1).focus();
  });
  return {
    element: h("div.field", { role: "group", "aria-label": `${title}s` }, h("span", {}, `${title}s`), rows, add),
    read() {
      const texts = boxes().map((each) => each.value);
      if (!texts.length) throw new Error(`Add a ${noun} first.`);
      if (texts.includes("")) throw new Error(`${title} ${texts.indexOf("") + 1} is empty. Type it, or remove it.`);
      return texts;
    },
    fill(texts) {
      rows.replaceChildren();
      texts.forEach(append);
    },
  };
}

function sentencesEditor() {
  const list = textList("sentence");
  return {
    title: "Sentences",
    element: list.element,
    read: () => ({ json: object({ items: list.read().map((text) => object({ text })) }) }),
    fill: (body) => list.fill(body.get("items").map((item) => item.get("text"))),
  };
}

function passagesEditor() {
  const [query, list] = [box(1), textList("passage")];
  return {
    title: "Passages",
    element: [labelled("Query", query), list.element],
    read: () => ({ json: object({ query: query.value, documents: list.read() }) }),
    fill(body) {
      query.value = body.get("query");
      list.fill(body.get("documents"));
    },
  };
}

function jsonEditor(form) {
  const outline = form.signature && (form.fields.length ? '{"instances": [[…]]}' : '{"inputs": …}');
  const placeholder = outline ?? (form.upload ? "Type JSON, or choose File above if the model takes a file." : "");
  const text = h("textarea.code", { rows: 8, spellcheck: false, autocapitalize: "off", placeholder });
  const inputs = form.inputs.map(({ name, type }) => h("li", {}, h("code", {}, name), h("span", {}, type)));
  return {
    title: "JSON",
    element: [inputs.length > 0 && h("ul.nodes", { "aria-label": "Inputs" }, inputs), labelled("Request", text)],
    read() {
      if (!text.value.trim()) throw new Error("Type a request as JSON first.");
      return { json: parse(text.value) };
    },
    fill: (body) => (text.value = pretty(body)),
  };
}

export const EDITORS = {
  text: textEditor,
  sentences: sentencesEditor,
  passages: passagesEditor,
  picture: pictureEditor,
  fields: fieldsEditor,
  json: jsonEditor,
};
