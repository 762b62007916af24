// What both pages have: the header, the question for a token, and the choice of a model.
// The address alone says which model is shown, so Back and a shared link always agree with it.

import { addressOf, chooser } from "./chooser.js";
import { button, fill, h, labelled, problem } from "./dom.js";
import { read, token } from "./server.js";

const PAGES = { "./": "Try it", docs: "API reference" };

/** `draw(name, {needsToken, signal, askForToken})` gives what to show of a model. */
export function start(page, draw) {
  const tabs = Object.entries(PAGES).map(([href, title]) =>
    h("a", { href, ariaCurrent: href === page ? "page" : null }, title),
  );
  const forget = button("quiet", "Forget token", () => askForToken());
  const main = h("main", { tabIndex: -1 });
  const side = h("aside");
  const header = h("header", {}, h("b.brand", {}, "Modelet"), h("nav", { "aria-label": "Pages" }, tabs), forget);
  document.body.append(header, h("div.shell", {}, side, main));

  let listing, models, pending, shown;

  function notice(title, ...content) {
    document.title = "Modelet";
    fill(main, h("section.notice", {}, h("h1", {}, title), content));
  }

  function askForToken(refusal) {
    const wasWrong = refusal && token.get();
    pending?.abort();
    token.forget();
    listing = models = undefined;
    forget.hidden = true;
    fill(side);
    const input = h("input", { type: "password", required: true, autocomplete: "off" });
    const form = h("form", {}, labelled("Token", input), wasWrong && problem(refusal), h("button.primary", {}, "Open"));
    form.onsubmit = (event) => {
      event.preventDefault();
      token.set(input.value.trim());
      show();
    };
    notice("This service needs a token", h("p", {}, "It is kept in this tab only, until you close it."), form);
    input.focus();
  }

  async function open(name) {
    const address = addressOf(name);
    if (address !== location.search) history.pushState(null, "", address);
    await show();
    scrollTo(0, 0);
    if (!models?.element.open) main.focus({ preventScroll: true });
  }

  async function show() {
    pending?.abort();
    const { signal } = (pending = new AbortController());
    shown = location.search;
    forget.hidden = !token.get();
    fill(main, h("p.waiting", { role: "status" }, "Loading. A service that is asleep has to start first."));
    try {
      listing ??= JSON.parse(await read("page/models.json", {}, signal));
      const first = listing.models.find((each) => each.task)?.name;
      const name = new URLSearchParams(location.search).get("model") || first;
      if (!models && listing.models.some((each) => each.name !== name)) {
        models = chooser(listing.models, open);
        fill(side, models.element);
      }
      models?.mark(name);
      if (!name) return notice("No model is loaded", h("p", {}, "The server's log and status say why."));
      Object.keys(PAGES).forEach((href, index) => (tabs[index].href = addressOf(name, href)));
      const content = await draw(name, { needsToken: listing.needs_token, signal, askForToken });
      if (signal.aborted) return;
      document.title = `${name} · Modelet`;
      fill(main, content);
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 401) return askForToken(error);
      const title = listing && error.status === 404 ? "This model is not here" : "The page cannot be shown";
      notice(title, problem(error), button("plain", "Try again", () => location.reload()));
    }
  }

  // An anchor of Swagger UI's changes only the hash.
  addEventListener("popstate", () => location.search === shown || show());
  show();
}
