// One form, its answer, and its request as code. All three come from what the editor holds now.

import { drawAnswer } from "./answers.js";
import { button, fill, h, problem, switcher } from "./dom.js";
import { EDITORS } from "./editors.js";
import { parse } from "./json.js";
import { requestFor, send } from "./requests.js";
import { SNIPPETS } from "./snippets.js";
import { uploadEditor } from "./uploads.js";

export function bench(form, { model, targets, needsToken, signal, askForToken }) {
  const editors = [EDITORS[form.editor](form), ...(form.upload ? [uploadEditor(form)] : [])];
  // With no example of a large tensor, a file is the easier way.
  if (form.upload === "npy" && !form.examples.length) editors.reverse();
  let editor = editors[0];
  let language = Object.keys(SNIPPETS)[0];
  let pending;

  const place = h("div.editor");
  const answer = h("div.answers", { "aria-live": "polite" });
  const code = h("pre", { tabIndex: 0, "aria-label": "The request as code" });
  const copy = button("plain", "Copy", copyCode);

  function drawCode() {
    fill(copy, "Copy");
    try {
      fill(code, SNIPPETS[language](requestFor(model(), form, editor.read()), needsToken));
      copy.hidden = false;
    } catch (error) {
      fill(code, h("span.hint", {}, error.message));
      copy.hidden = true;
    }
  }

  async function copyCode() {
    try {
      await navigator.clipboard.writeText(code.textContent);
    } catch {
      // There is no clipboard on plain HTTP, other than for localhost.
      getSelection().selectAllChildren(code);
      if (!document.execCommand("copy")) return;
    }
    fill(copy, "Copied");
  }

  function changed() {
    pending?.abort();
    answer.ariaBusy = null;
    answer.classList.remove("outdated");
    fill(answer, h("p.empty", {}, "Press Run, and the answer appears here."));
    drawCode();
  }

  function edited() {
    answer.classList.add("outdated");
    drawCode();
  }

  async function answerOf(target, input, abort, isCompared) {
    const title = isCompared && h("h3", {}, `Version ${target.version}`);
    try {
      const reply = await send(requestFor(target, form, input), abort);
      // Its classes may have other names, or another order.
      const own = target.forms.find((each) => each.signature === form.signature) ?? form;
      return h("div.answer", {}, title, await drawAnswer(reply, own, input));
    } catch (error) {
      if (error.status === 401) throw error;
      return h("div.answer", {}, title, problem(error));
    }
  }

  async function run() {
    pending?.abort();
    pending = new AbortController();
    const abort = AbortSignal.any([signal, pending.signal]);
    answer.ariaBusy = "true";
    answer.classList.remove("outdated");
    const drawn = [];
    try {
      const input = editor.read();
      const asked = await targets();
      // In turn, so that neither's time includes the other's.
      for (const each of asked) drawn.push(await answerOf(each, input, abort, asked.length > 1));
    } catch (error) {
      if (error.status === 401) return askForToken(error);
      drawn.push(problem(error));
    }
    if (abort.aborted) return;
    answer.ariaBusy = null;
    fill(answer, drawn);
    answer.querySelector(".drawing, .problem").scrollIntoView({ block: "nearest" });
  }

  function tryExample({ body }) {
    editor.fill(parse(body));
    drawCode();
    run();
  }

  function choose(title) {
    editor = editors.find((each) => each.title === title);
    const examples = editor.fill && form.examples.length > 1 ? form.examples : [];
    const chips = examples.map((each) => button("chip", each.title, () => tryExample(each)));
    const isMadeUp = editor.fill && form.signature && form.examples[0]?.is_made_up;
    const caution = isMadeUp && h("p.hint", {}, "This form starts with made-up values.");
    fill(place, editor.element, caution, chips.length > 0 && h("div.examples", {}, h("span", {}, "Examples"), chips));
    changed();
  }

  const head = (title, ...controls) => h("div.head", {}, h("h2", {}, title), controls);
  const input = h(
    "form.card",
    { noValidate: true, autocomplete: "off", oninput: (event) => place.contains(event.target) && edited() },
    head("Input", editors.length > 1 && switcher("Kind of input", editors.map((each) => each.title), choose)),
    place,
    h("div.actions", {}, h("button.primary", {}, "Run"), h("span.hint.keys", {}, "or Ctrl + Enter")),
  );
  input.onsubmit = (event) => {
    event.preventDefault();
    run();
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    run();
  };
  const languages = switcher("Language", Object.keys(SNIPPETS), (chosen) => {
    language = chosen;
    drawCode();
  });
  const aboutToken = needsToken && h("p.hint", {}, "It reads your token from the environment variable TOKEN.");

  if (form.examples.length) editors.find((each) => each.fill).fill(parse(form.examples[0].body));
  choose(editor.title);
  const output = h("section.card", {}, head("Answer"), answer);
  const snippet = h("section.card.snippet", {}, head("As code", languages, copy), code, aboutToken);
  return { form, changed, element: h("div.bench", {}, input, output, snippet) };
}
