// The editor of one row of a table: a field for each column.

import { h } from "./dom.js";
import { asText, Digits, object, parse, write } from "./json.js";

const NUMBER = /^([+-]?)0*(\d*)(?:\.(\d*))?([eE][+-]?\d+)?$/;

/** As JSON spells it, with the digits that were typed. */
function numberOf(text, name) {
  if (/^(NaN|-?Infinity)$/.test(text)) return new Digits(text);
  const [, sign, whole, fraction, exponent] = NUMBER.exec(text) ?? [];
  if (sign === undefined || !/^[^eE]*\d/.test(text)) {
    throw new Error(text ? `${name} must be a number, such as 12 or -0.5.` : `${name} needs a value.`);
  }
  return new Digits(`${sign.replace("+", "")}${whole || 0}${fraction ? `.${fraction}` : ""}${exponent ?? ""}`);
}

/** Each choice is JSON. */
function list(choices) {
  const option = (value) => h("option", { value }, asText(parse(value)) || "(empty)");
  const select = h("select", {}, choices.map((each) => option(write(parse(each)))));
  return {
    control: select,
    read: () => parse(select.value),
    fill(value) {
      const json = write(value);
      if (![...select.options].some((each) => each.value === json)) select.append(option(json));
      select.value = json;
    },
  };
}

function line({ type }, name) {
  const input = h("input", { type: "text", spellcheck: false, autocapitalize: "off" });
  return {
    control: input,
    read: () => (type === "string" ? input.value : numberOf(input.value.trim(), name)),
    fill: (value) => (input.value = asText(value)),
  };
}

function cell(field, index, hasNames) {
  const name = hasNames ? field.name : `Column ${field.name}`;
  const choices = field.type === "bool" && !field.categories.length ? ["true", "false"] : field.categories;
  const { control, read, fill } = choices.length ? list(choices) : line(field, name);
  control.id = `column-${index}`;
  // A column with a default is left out, which is not the same as a missing value.
  const blank = field.takes_missing ? "Missing" : field.is_optional && hasNames && "Default";
  const box = h("input", { type: "checkbox", "aria-label": `${blank}: ${name}` });
  box.oninput = () => (control.disabled = box.checked);
  const type = field.categories.length ? "category" : field.type;
  return {
    element: h(
      "div.column",
      {},
      h("div", {}, h("label", { htmlFor: control.id }, name), h("small", {}, type)),
      control,
      blank && h("label.blank", {}, box, blank),
    ),
    read: () => (box.checked ? (field.takes_missing ? null : undefined) : read()),
    fill(value) {
      control.disabled = box.checked = Boolean(blank) && value === null;
      if (value !== null) fill(value);
    },
  };
}

export function fieldsEditor({ fields, has_names }) {
  const cells = fields.map((field, index) => cell(field, index, has_names));
  return {
    title: "One row",
    element: h("div.columns", {}, cells.map((each) => each.element)),
    read() {
      const values = cells.map((each) => each.read());
      const given = fields.map(({ name }, index) => [name, values[index]]).filter(([, value]) => value !== undefined);
      return { json: object({ instances: [has_names ? new Map(given) : values] }) };
    },
    fill(body) {
      const [row] = body.get("instances");
      [...row.values()].forEach((value, index) => cells[index].fill(value));
    },
  };
}
