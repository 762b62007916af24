// The list of models. Each is a link, so only Enter or a click opens one.

import { count, fill, h } from "./dom.js";

const NARROW = matchMedia("(max-width: 860px)");

export const addressOf = (name, page = "") => `${page}?${new URLSearchParams({ model: name })}`;

export function chooser(models, open) {
  const links = models.map(({ name, task, format }) => {
    const about = task ? `${task} · ${format}` : "Not loaded";
    const link = h("a", { href: addressOf(name), tabIndex: -1 }, h("b", {}, name), h("small", {}, about));
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      element.open = !NARROW.matches;
      open(name);
    };
    return link;
  });
  const visible = () => links.filter((link) => !link.hidden);
  const none = h("p.hint", { hidden: true }, "No model matches.");
  const search = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the models" });
  const current = h("span");
  const list = h("nav", { "aria-label": "Models" }, links, none);
  const summary = h("summary", {}, h("b", {}, count(models.length, "model")), current);
  const element = h("details.chooser", { open: !NARROW.matches }, summary, models.length > 8 && search, list);

  /** Tab stops at one link, however many there are. The arrow keys reach the others. */
  function stopAt(chosen) {
    for (const link of links) link.tabIndex = link === chosen ? 0 : -1;
  }

  search.oninput = () => {
    const words = search.value.toLowerCase();
    for (const link of links) link.hidden = !link.textContent.toLowerCase().includes(words);
    none.hidden = visible().length > 0;
    stopAt(visible()[0]);
  };
  element.onkeydown = (event) => {
    const shown = visible();
    const at = shown.indexOf(event.target);
    if (event.key === "Enter" && event.target === search) return shown[0]?.click();
    const ends = at < 0 ? {} : { Home: 0, End: shown.length - 1 };
    const next = shown[{ ArrowDown: at + 1, ArrowUp: at - 1, ...ends }[event.key]];
    if (!next) return;
    event.preventDefault();
    stopAt(next);
    next.focus();
  };
  NARROW.onchange = () => (element.open = !NARROW.matches);

  function mark(name) {
    const chosen = links[models.findIndex((each) => each.name === name)];
    for (const link of links) link.ariaCurrent = link === chosen ? "page" : null;
    stopAt(chosen && !chosen.hidden ? chosen : visible()[0]);
    fill(current, chosen && name);
    // Not scrollIntoView, which would also move the place that Tab starts from.
    const top = chosen?.offsetTop - list.scrollTop;
    if (top < 0 || top > list.clientHeight - chosen?.offsetHeight) list.scrollTop += top - list.clientHeight / 2;
  }

  return { element, mark };
}
