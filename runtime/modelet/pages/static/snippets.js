// A request as code that works when it is pasted. Neither kind ever holds the token itself.

import { Digits, pretty, write } from "./json.js";
import { BASE } from "./server.js";

// A terminal or an editor could act on these, or hide them.
const INVISIBLE = /[\p{C}\p{Zl}\p{Zp}]/gu;
// Linux takes 128 KiB in one argument.
const LONGEST_ARGUMENT = 30_000;

const hex = (number, digits) => number.toString(16).padStart(digits, "0");

function shellWord(text) {
  const asBytes = (each) => [...new TextEncoder().encode(each)].map((byte) => `\\x${hex(byte, 2)}`).join("");
  return `'${text.replaceAll("'", "'\\''").replace(INVISIBLE, (each) => `'$'${asBytes(each)}''`)}'`;
}

function curl({ path, headers, json, files, saveAs }, needsToken) {
  const lines = [
    `curl ${shellWord(new URL(path, BASE).href)}`,
    ...(needsToken ? ['-H "Authorization: Bearer $TOKEN"'] : []),
    ...Object.entries(headers).map(([name, value]) => `-H '${name}: ${value}'`),
    ...(saveAs ? [`--fail-with-body -o ${saveAs}`] : []),
  ];
  const command = (data) => [...lines, data].join(" \\\n  ");
  const piped = (source) => `${source} |\n${command("--data-binary @-")}`;
  if (files) {
    // With "./", not even a file named "-" is taken for something else.
    const names = files.map((file) => shellWord(`./${file.name}`));
    return files.length > 1 ? piped(`cat ${names.join(" ")}`) : command(`--data-binary @${names[0]}`);
  }
  const body = shellWord(write(json));
  return body.length > LONGEST_ARGUMENT ? piped(`printf %s ${body}`) : command(`-d ${body}`);
}

const PYTHON_WORDS = new Map([[true, "True"], [false, "False"], [null, "None"]]);

function spellPython(value) {
  if (typeof value === "string") {
    return JSON.stringify(value).replace(INVISIBLE, (each) => `\\U${hex(each.codePointAt(0), 8)}`);
  }
  if (!(value instanceof Digits)) return PYTHON_WORDS.get(value);
  return /^(-0|NaN|-?Infinity)$/.test(value.text) ? `float("${value.text}")` : value.text;
}

/** With the standard library only, so that there is nothing to install. */
function python({ path, headers, json, files, saveAs }, needsToken) {
  const fields = Object.entries(headers).map(([name, value]) => `"${name}": "${value}"`);
  if (needsToken) fields.push('"Authorization": b"Bearer " + os.environ["TOKEN"].encode()');
  const data = files?.map((file) => `Path(${spellPython(file.name)}).read_bytes()`).join(" + ");
  const lines = [
    !files && "import json",
    needsToken && "import os",
    files && "from pathlib import Path",
    "from urllib.request import Request, urlopen",
    "",
    `url = ${spellPython(new URL(path, BASE).href)}`,
    `headers = {${fields.join(", ")}}`,
    files ? `data = ${data}` : `data = json.dumps(${pretty(json, spellPython)}).encode()`,
    "reply = urlopen(Request(url, data, headers)).read()",
    saveAs ? `Path("${saveAs}").write_bytes(reply)` : 'print(reply.decode(errors="replace"))',
  ];
  return lines.filter((line) => typeof line === "string").join("\n");
}

export const SNIPPETS = { curl, Python: python };
