// Turns what a form holds into a request to a public route. The page sends just what it shows as code.

import { write } from "./json.js";
import { call } from "./server.js";

const BYTES = { "Content-Type": "application/octet-stream" };
const JSON_BODY = { "Content-Type": "application/json" };

/** `input` has `json`, or `files` of a `kind`. So has the result, beside `path` and `headers`. */
export function requestFor(model, form, { json, files, kind }) {
  const name = encodeURIComponent(model.name);
  // A lone version goes unnamed, as a caller would leave it.
  const version = model.versions.length > 1 ? `/versions/${model.version}` : "";
  const serving = `v1/serving/${name}${version}`;
  const predict = `v1/models/${name}${version}:predict`;
  const isNamed = form.signature && form.signature !== "serving_default";
  const query = `?${new URLSearchParams({ signature_name: form.signature })}`;

  if (kind === "csv") {
    const headers = { "Content-Type": "text/csv", Accept: "text/csv" };
    return { path: predict + (isNamed ? query : ""), headers, files, saveAs: "scores.csv" };
  }
  if (kind === "npy") return { path: serving + query, headers: BYTES, files, saveAs: "outputs.npy" };
  if (files) return { path: serving, headers: BYTES, files };
  if (form.editor === "passages") {
    return { path: `v1/rerank${version}`, headers: JSON_BODY, json: new Map([["model", model.name], ...json]) };
  }
  if (!form.signature) return { path: serving, headers: JSON_BODY, json };
  if (!(json instanceof Map) || json.has("signature_name")) {
    throw new Error('Write an object with "inputs" or "instances". The page adds "signature_name".');
  }
  const named = isNamed ? [["signature_name", form.signature]] : [];
  return { path: predict, headers: JSON_BODY, json: new Map([...named, ...json]) };
}

export function send({ path, headers, json, files }, signal) {
  return call(path, { method: "POST", headers, body: files ? new Blob(files) : write(json), signal });
}
