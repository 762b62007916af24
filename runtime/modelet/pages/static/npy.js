// Reads the .npy arrays of a reply, which the server writes one after another, in C order.

import { Digits } from "./json.js";

const READERS = {
  i1: "getInt8", i2: "getInt16", i4: "getInt32", i8: "getBigInt64",
  u1: "getUint8", u2: "getUint16", u4: "getUint32", u8: "getBigUint64",
  f2: "getFloat16", f4: "getFloat32", f8: "getFloat64",
};
// A longer array is left to the download.
const MOST_VALUES = 10_000;

/** The fewest digits that give the same float32, as in a reply in JSON. */
function shortest(value) {
  for (let digits = 1; digits < 9; digits++) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === value) return rounded;
  }
  return Number(value.toPrecision(9));
}

function valueAt(view, at, kind, size) {
  if (kind === "b") return view.getUint8(at) > 0;
  if (kind === "U") {
    const points = Array.from({ length: size / 4 }, (_, index) => view.getUint32(at + 4 * index, true));
    return points.map((each) => String.fromCodePoint(each)).join("").replace(/\0+$/, "");
  }
  const value = view[READERS[kind + size]](at, true);
  if (Object.is(value, -0)) return new Digits("-0.0");
  return new Digits(String(kind === "f" && size === 4 ? shortest(value) : value));
}

/** Each array as nested lists, or undefined if it cannot be shown. */
export function readArrays(buffer) {
  const view = new DataView(buffer);
  const arrays = [];
  for (let at = 0; at < buffer.byteLength; ) {
    const length = view.getUint16(at + 8, true);
    const header = new TextDecoder().decode(new Uint8Array(buffer, at + 10, length));
    const [, order, kind, width] = /'descr': '(.)(\w)(\d+)'/.exec(header);
    const shape = (/'shape': \((.*?)\)/.exec(header)[1].match(/\d+/g) ?? []).map(Number);
    const size = width * (kind === "U" ? 4 : 1);
    const values = shape.reduce((product, each) => product * each, 1);
    let next = at + 10 + length;
    at = next + values * size;
    const nest = ([length, ...rest]) => {
      if (length !== undefined) return Array.from({ length }, () => nest(rest));
      next += size;
      return valueAt(view, next - size, kind, size);
    };
    const isKnown = order !== ">" && ("bU".includes(kind) || READERS[kind + size] in view);
    arrays.push(isKnown && values <= MOST_VALUES ? nest(shape) : undefined);
  }
  return arrays;
}
