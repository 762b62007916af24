// The page at "/": one model, with its facts and a form to try it in.

import { bench } from "./bench.js";
import { fill, h, labelled, problem } from "./dom.js";
import { read } from "./server.js";
import { start } from "./shell.js";

start("./", async (name, session) => {
  const describe = async (version) => JSON.parse(await read("page/model.json", { name, version }, session.signal));
  let model = await describe("");

  const select = (options, onchange) =>
    h("select", { onchange }, options.map(([value, title]) => h("option", { value }, title)));
  const versions = model.versions.map(({ number, labels, is_default }) => {
    const notes = [...(is_default ? ["default"] : []), ...labels].join(", ");
    return [number, notes ? `${number} (${notes})` : number];
  });
  const version = select(versions, changeVersion);
  version.value = model.version;
  const other = select([["", "None"], ...versions], () => current?.changed());
  const signature = select([], drawForm);

  const facts = h("dl.facts");
  const signatures = labelled("Form", signature);
  const trouble = h("div");
  const place = h("div");
  let current;

  /** The versions to ask, as they are now. One that was replaced may have its classes in another order. */
  async function targets() {
    const numbers = versions.length > 1 ? new Set([model.version, other.value || model.version]) : [""];
    const described = await Promise.all([...numbers].map(describe));
    if (versions.length === 1) drawFacts(described[0]);
    return described;
  }

  function drawForm() {
    const form = model.forms[signature.selectedIndex];
    // What was typed stays, if the other version takes the same.
    const takes = (each) => JSON.stringify({ ...each, outputs: null, gives_probabilities: null });
    if (current && takes(form) === takes(current.form)) return current.changed();
    current = form && bench(form, { ...session, model: () => model, targets });
    fill(place, current?.element ?? h("p.hint", {}, "This model takes nothing that the page can send."));
  }

  function drawFacts({ format, version, device, steps, digest }) {
    const fact = (term, value) => value && h("div", {}, h("dt", {}, term), h("dd", {}, value));
    fill(
      facts,
      fact("Format", format),
      fact("Version", version),
      fact("Device", device?.toUpperCase()),
      fact("Steps", steps.join(", ")),
      fact("Digest", h("code.digest", { title: digest }, digest)),
    );
  }

  function drawModel() {
    drawFacts(model);
    const before = signature.value;
    const titles = model.forms.map((form) => (form.signature ? `Signature ${form.signature}` : model.task));
    fill(signature, titles.map((value) => h("option", { value, selected: value === before }, value)));
    signatures.hidden = titles.length < 2;
    drawForm();
  }

  async function changeVersion() {
    const wanted = version.value;
    try {
      const described = await describe(wanted);
      if (wanted !== version.value) return;
      model = described;
      fill(trouble);
      drawModel();
    } catch (error) {
      if (error.status === 401) return session.askForToken(error);
      version.value = model.version;
      fill(trouble, problem(error));
    }
  }

  drawModel();
  const choices = [signatures, versions.length > 1 && [labelled("Version", version), labelled("Compare with", other)]];
  const title = h("div.title", {}, h("h1", {}, model.name), h("span.badge", {}, model.task));
  return [h("div.heading", {}, h("div", {}, title, facts), h("div.choices", {}, choices)), trouble, place];
});
