// JSON that keeps every digit. JSON.parse would round 9007199254740993, refuse the bare NaN of some
// routes, and reorder keys such as "10". Here a number is a Digits, and an object is a Map.

export class Digits {
  constructor(text) {
    this.text = text;
  }

  valueOf() {
    return Number(this.text);
  }
}

const TOKEN =
  /\s*("[^"\\]*(?:\\.[^"\\]*)*"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|-?Infinity|NaN|true|false|null|[^]|$)/y;
const WORDS = new Map([["true", true], ["false", false], ["null", null]]);
const WIDTH = 52;

export function parse(text) {
  let token;
  let end = 0;

  function advance() {
    TOKEN.lastIndex = end;
    token = TOKEN.exec(text)[1];
    end = TOKEN.lastIndex;
  }

  function fail(wanted) {
    const lines = text.slice(0, end - token.length).split("\n");
    const place = `line ${lines.length}, column ${lines.at(-1).length + 1}`;
    throw new Error(`This is not valid JSON. Expected ${wanted} at ${place}.`);
  }

  function skip(mark) {
    const isThere = token === mark;
    if (isThere) advance();
    return isThere;
  }

  function until(close, readOne) {
    if (skip(close)) return;
    do readOne();
    while (skip(","));
    if (!skip(close)) fail(`"," or "${close}"`);
  }

  function string(wanted) {
    try {
      if (token.startsWith('"')) return JSON.parse(token);
    } catch {
      fail("a string that is closed, with only valid escapes,");
    }
    return fail(wanted);
  }

  function value() {
    let found;
    if (skip("[")) {
      found = [];
      until("]", () => found.push(value()));
    } else if (skip("{")) {
      found = new Map();
      until("}", () => {
        const key = string("a key in double quotes");
        if (found.has(key)) fail("a key that the object does not have yet");
        advance();
        if (!skip(":")) fail('":"');
        found.set(key, value());
      });
    } else {
      if (WORDS.has(token)) found = WORDS.get(token);
      else found = /^(-?\d|-?Inf|NaN)/.test(token) ? new Digits(token) : string("a value");
      advance();
    }
    return found;
  }

  advance();
  const whole = value();
  return token ? fail("the end") : whole;
}

/** With escapes for all that is invisible, which a terminal might act on. */
function quote(text) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (each) => each.split("").map(escape).join(""));
}

function spellJson(value) {
  if (value instanceof Digits) return value.text;
  return typeof value === "string" ? quote(value) : String(value);
}

export const isNested = (value) => value instanceof Map || Array.isArray(value);

/** On one line. `spell` writes each key, and each value that is no list or object. */
export function write(value, spell = spellJson) {
  if (!isNested(value)) return spell(value);
  if (Array.isArray(value)) return `[${value.map((each) => write(each, spell)).join(", ")}]`;
  return `{${[...value].map(([key, each]) => `${spell(key)}: ${write(each, spell)}`).join(", ")}}`;
}

/** Indented, but for what is short and for a list of plain values. */
export function pretty(value, spell = spellJson, margin = "") {
  const line = write(value, spell);
  const isList = Array.isArray(value);
  if (!isNested(value) || margin.length + line.length <= WIDTH) return line;
  if (isList && !value.some(isNested) && typeof value[0] !== "string") return line;
  const inner = `${margin}  `;
  const lines = [...value.entries()].map(
    ([key, each]) => inner + (isList ? "" : `${spell(key)}: `) + pretty(each, spell, inner),
  );
  return `${isList ? "[" : "{"}\n${lines.join(",\n")}\n${margin}${isList ? "]" : "}"}`;
}

export const object = (fields) => new Map(Object.entries(fields));

/** For a reader: a string as it is, and anything else as JSON. */
export const asText = (value) => (typeof value === "string" ? value : write(value));
