// The ways to draw an answer. Numbers are rounded only here, and each has its digits as a tooltip.

import { count, h } from "./dom.js";
import { asText, pretty } from "./json.js";

const MOST_BARS = 10;
const MOST_COLUMNS = 12;
const MOST_CHARACTERS = 20_000;
const COLOURS = 6;

const brief = (number) => String(Number(number.toPrecision(4)));

function percent(score) {
  if (score > 0 && score < 0.0005) return "<0.1%";
  return score >= 0.9995 && score < 1 ? ">99.9%" : `${(100 * score).toFixed(1)}%`;
}

/** `scored` has a label and a score for each, and is drawn in its own order. */
function barList(scored, scores, style, areProbabilities) {
  // Logits have no scale, so they are drawn from the lowest to the highest. Some lie between 0 and 1 by chance.
  const addUp = Math.abs(scores.reduce((a, b) => a + b, 0) - 1) < 0.002;
  const areShares = scores.every((each) => each >= 0 && each <= 1) && (areProbabilities || addUp);
  const finite = scores.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), 0);
  const high = areShares ? 1 : finite.reduce((a, b) => Math.max(a, b), low < 0 ? 0 : 1);
  const row = ([label, score]) => {
    const bar = h("div");
    bar.style.width = `${100 * Math.min(1, Math.max(0, (Number(score) - low) / (high - low) || 0))}%`;
    const figure = h("span.score", { title: asText(score) }, (areShares ? percent : brief)(Number(score)));
    return h("li", {}, h("span.label", { dir: "auto" }, label), figure, h("div.track", {}, bar));
  };
  return h(`ol.${style}`, {}, scored.map(row));
}

export function bars(scored, areProbabilities) {
  // A NaN has no place in an order, and would upset that of the others. It goes last.
  const best = scored.toSorted(([, a], [, b]) => isNaN(a) - isNaN(b) || Number(b) - Number(a));
  const rest = best.length - MOST_BARS;
  return [
    barList(best.slice(0, MOST_BARS), best.map((each) => Number(each[1])), "bars", areProbabilities),
    rest > 0 && h("p.hint", {}, `The raw reply has ${rest.toLocaleString("en")} more.`),
  ];
}

export const ranking = (scored) => barList(scored, scored.map((each) => Number(each[1])), "bars.ranked", true);

export function entities(text, found) {
  // The server counts code points, where a string's index counts an emoji as two.
  const characters = [...text];
  const kinds = [...new Set(found.map((each) => each.get("label")))];
  const parts = [];
  let at = 0;
  for (const entity of found) {
    // Tokens that share a character overlap.
    const [start, end] = ["start", "end"].map((key) => Math.max(at, entity.get(key)));
    const label = entity.get("label");
    const about = { title: `Score ${asText(entity.get("score"))}` };
    const marked = h("span", {}, characters.slice(start, end).join(""));
    parts.push(characters.slice(at, start).join(""));
    parts.push(h(`mark.colour-${kinds.indexOf(label) % COLOURS}`, about, marked, h("small", {}, label)));
    at = end;
  }
  return [
    h("p.entities", { dir: "auto" }, parts, characters.slice(at).join("")),
    !found.length && h("p.hint", {}, "No entities were found."),
  ];
}

const dot = (a, b) => a.reduce((sum, each, index) => sum + each * b[index], 0);

export function similarity(texts, embeddings) {
  const vectors = embeddings.map((each) => each.map(Number));
  const columns = vectors.slice(0, MOST_COLUMNS);
  const cell = (a, b) => {
    const cosine = dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
    const element = h("td", { title: String(cosine) }, cosine.toFixed(2));
    element.style.setProperty("--heat", a === b ? 0 : Math.max(0, cosine) || 0);
    element.classList.toggle("same", a === b);
    return element;
  };
  const row = (vector, index) => {
    const title = h("th", { scope: "row" }, h("i", {}, `${index + 1}`), h("span", { dir: "auto" }, texts[index]));
    return h("tr", {}, title, columns.map((other) => cell(vector, other)));
  };
  const head = h("tr", {}, h("td"), columns.map((_, index) => h("th", { scope: "col" }, h("i", {}, `${index + 1}`))));
  return [
    h("div.scroll", {}, h("table.similarity", {}, head, vectors.map(row))),
    h("p.hint", {}, `Cosine similarity of embeddings with ${count(vectors[0].length, "dimension")}.`),
  ];
}

export function vector(values) {
  return [figure("Dimensions", `${values.length}`), block(values)];
}

export const figure = (name, value) => h("div.figure", {}, h("span", {}, name), h("b", {}, asText(value) || '""'));

export function clipped(text) {
  const isLong = text.length > MOST_CHARACTERS;
  const note = isLong && h("p.hint", {}, "This is only the start. Download the raw reply for all of it.");
  return [h("pre", { tabIndex: 0 }, text.slice(0, MOST_CHARACTERS)), note];
}

export const block = (value) => clipped(pretty(value));

export function table([header, ...rows]) {
  const line = (tag, cells) => h("tr", {}, cells.map((each) => h(tag, {}, each)));
  const lines = [line("th", header), rows.map((each) => line("td", each))];
  return h("div.scroll", { tabIndex: 0 }, h("table.rows", {}, lines));
}
