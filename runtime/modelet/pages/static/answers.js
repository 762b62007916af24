// Reads a reply, and picks the drawing that suits it.

import { button, count, download, h, picture, sizeOf } from "./dom.js";
import * as draw from "./drawings.js";
import { asText, Digits, isNested, parse } from "./json.js";
import { readArrays } from "./npy.js";

const SHOWN_ROWS = 8;
const SHOWN_COLUMNS = 12;
const ROWS_AS_BARS = 4;

// A route whose clients parse JSON strictly has "NaN" as a string.
const isNumber = (value) => value instanceof Digits || ["NaN", "Infinity", "-Infinity"].includes(value);
const isText = (value) => typeof value === "string";
const isBrief = (value) => !isNested(value) && asText(value).length < 80;
const isListOf = (value, test) => Array.isArray(value) && value.every(test);
const having = (tests) => (value) =>
  value instanceof Map && Object.entries(tests).every(([key, test]) => test(value.get(key)));

/** The answer of an adapter or a Python model. Keys that have no drawing are shown as they are. */
function ofObject(answer, request, areProbabilities) {
  if (!(answer instanceof Map)) return draw.block(answer);
  const rest = new Map(answer);
  const take = (key, test) => isListOf(rest.get(key), test) && rest.delete(key) && answer.get(key);
  const text = request instanceof Map ? request.get("text") : undefined;
  const classes = take("classes", having({ label: isText, score: isNumber }));
  const entity = having({ label: isText, score: isNumber, start: isNumber, end: isNumber });
  const entities = isText(text) && take("entities", entity);
  const embedding = take("embedding", isNumber);
  const wasCut = entities && rest.get("truncated") === true && rest.delete("truncated");
  const arePlain = rest.size <= SHOWN_ROWS && [...rest.values()].every(isBrief);
  return [
    classes && draw.bars(classes.map((each) => [each.get("label"), each.get("score")]), areProbabilities),
    entities && draw.entities(text, entities.toSorted((a, b) => a.get("start") - b.get("start"))),
    wasCut && h("p.hint", {}, "The text was too long, so its end was not read."),
    embedding && draw.vector(embedding),
    arePlain && answer.size ? [...rest].map(([key, value]) => draw.figure(key, value)) : draw.block(rest),
  ];
}

function ofOutput({ name, type, labels }, tensor) {
  const title = h("p.output", {}, h("code", {}, name), h("span", {}, type));
  if (tensor === undefined) return [title, h("p.hint", {}, "Download the raw reply to see this output.")];
  const hasScores = labels && isListOf(tensor, (row) => isListOf(row, isNumber) && row.length === labels.length);
  if (hasScores && tensor.length <= ROWS_AS_BARS) {
    return [title, tensor.map((row) => draw.bars(row.map((score, index) => [labels[index], score])))];
  }
  let lone = tensor;
  while (Array.isArray(lone) && lone.length === 1) [lone] = lone;
  return isBrief(lone) ? draw.figure(name, lone) : [title, draw.block(tensor)];
}

/** `:predict` answers by output or by row, and leaves out the name of a lone output. */
function tensorsOf(reply, outputs) {
  const given = reply.get("predictions") ?? reply.get("outputs");
  const isByRow = reply.has("predictions");
  if (outputs.length === 1) return [given];
  return outputs.map(({ name }) => (isByRow ? given.map((row) => row.get(name)) : given.get(name)));
}

function ofJson(reply, form, request) {
  if (form.signature) {
    const tensors = tensorsOf(reply, form.outputs);
    return form.outputs.map((output, index) => ofOutput(output, tensors[index]));
  }
  if (form.editor === "passages" && reply.has("results")) {
    const passages = request.get("documents");
    const scored = (result) => [passages[+result.get("index")], result.get("relevance_score")];
    return draw.ranking(reply.get("results").map(scored));
  }
  if (form.editor === "sentences" && request.has("items")) {
    const vectors = reply.get("results").map((each) => each.get("embedding"));
    const texts = request.get("items").map((each) => each.get("text"));
    return vectors.length > 1 ? draw.similarity(texts, vectors) : draw.vector(vectors[0]);
  }
  return ofObject(reply, request, form.gives_probabilities);
}

function ofCsv(text) {
  const rows = [[]];
  let lines = 0;
  for (const [, quoted, bare, end] of text.matchAll(/(?:"([^"]*(?:""[^"]*)*)"|([^,\r\n]*))(,|\r?\n)/gy)) {
    if (lines <= SHOWN_ROWS) (rows[lines] ??= []).push(quoted?.replaceAll('""', '"') ?? bare);
    if (end !== ",") lines++;
  }
  const isCut = lines > rows.length || rows[0].length > SHOWN_COLUMNS;
  return [
    draw.table(rows.map((row) => row.slice(0, SHOWN_COLUMNS))),
    h("p.hint", {}, `Scored ${count(lines - 1, "row")}, in the order of your file.`, isCut && " This is the start."),
  ];
}

/** The drawing, the name to save it under, and its text unless it is binary. */
async function read({ headers, body }, form, input) {
  const type = headers.get("content-type");
  if (type.startsWith("application/json")) {
    const text = await body.text();
    return [ofJson(parse(text), form, input.json), "reply.json", text];
  }
  if (type.startsWith("text/csv")) {
    const text = await body.text();
    const save = button("plain", "Download the scores", () => download(body, "scores.csv"));
    return [[ofCsv(text), save], "scores.csv", text];
  }
  if (input.kind === "npy") {
    const arrays = readArrays(await body.arrayBuffer());
    return [form.outputs.map((output, index) => ofOutput(output, arrays[index])), "outputs.npy"];
  }
  return [[picture(body, "The answer"), draw.figure("Bytes", sizeOf(body))], "reply.bin"];
}

export async function drawAnswer(reply, form, input) {
  const [drawing, name, text] = await read(reply, form, input);
  const { milliseconds, headers, body } = reply;
  const time = milliseconds < 1000 ? `${Math.ceil(milliseconds)} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
  const version = headers.get("modelet-model-version");
  const about = h("span.timing", {}, `${time} · ${sizeOf(body)}`, version && ` · version ${version}`);
  const content = h("div", {}, text && draw.clipped(text), button("plain", "Download", () => download(body, name)));
  return [h("div.drawing", {}, drawing), h("details.raw", {}, h("summary", {}, "Raw reply", about), content)];
}
