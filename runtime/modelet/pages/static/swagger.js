// A plugin for Swagger UI, which replaces how it shows the bodies of requests and replies.
//
// Its own editor makes up a body where there is no example, and keeps a state apart from what it sends.
// This one shows the body that is in Swagger UI's store, which is the one that Execute sends.

import { sizeOf } from "./dom.js";
import { parse, pretty } from "./json.js";

const JSON_TYPE = "application/json";

export function exactBodies({ React }) {
  const e = React.createElement;

  function FileBody({ file, onChange }) {
    function choose({ target }) {
      onChange(target.files[0]);
      target.value = "";
    }
    const chosen = file ? `${file.name} (${sizeOf(file)})` : "No file is chosen.";
    const picker = e("label", { className: "btn" }, "Choose a file", e("input", { type: "file", onChange: choose }));
    return e("div", { className: "file-body" }, picker, e("span", null, chosen));
  }

  function RequestBody(props) {
    const { requestBody, requestBodyValue, requestBodyErrors, isExecute, onChange, getComponent } = props;
    const type = props.contentType ?? requestBody.get("content").keySeq().first();
    const media = requestBody.getIn(["content", type]);
    const examples = media.get("examples")?.map((each) => each.get("value"));
    const [title, setTitle] = React.useState(examples?.keySeq().first());
    const takesFile = type !== JSON_TYPE;
    const example = examples?.get(title) ?? examples?.first() ?? "";
    const fits = takesFile ? requestBodyValue instanceof File : typeof requestBodyValue === "string";
    const body = fits ? requestBodyValue : takesFile ? undefined : example;
    React.useEffect(() => {
      if (isExecute && body !== (requestBodyValue ?? undefined)) onChange(body);
    });

    function edit(value) {
      props.setRetainRequestBodyValueFlag(true); // Which brings up Reset.
      onChange(value);
    }

    const isRefused = !body && requestBodyErrors?.size > 0;
    const refusal = takesFile ? "Choose a file first." : "Type a request first. There is no example to start from.";
    const complaint = isRefused && e("p", { className: "problem", role: "alert" }, refusal);
    if (takesFile) {
      const about = e("p", null, "The body is the file's bytes.");
      return e("div", null, isExecute ? e(FileBody, { file: body, onChange: edit }) : about, complaint);
    }

    function pick({ target }) {
      setTitle(target.value);
      onChange(examples.get(target.value));
    }
    const options = examples?.keySeq().toArray().map((each) => e("option", { key: each, value: each }, each));
    const editor = e("textarea", {
      value: body,
      "aria-label": "Request body",
      spellCheck: false,
      onChange: ({ target }) => edit(target.value),
    });
    const shown = example && e(getComponent("HighlightCode", true), { language: "json" }, example);
    return e(
      "div",
      null,
      options?.length > 1 && e("select", { "aria-label": "Example", value: title, onChange: pick }, options),
      e(getComponent("modelExample"), {
        ...props,
        expandDepth: 1,
        schema: media.get("schema"),
        specPath: props.specPath.push("content", type),
        example: isExecute ? editor : shown || null,
      }),
      complaint,
    );
  }

  const exactReply = (Original, system) => (props) => {
    if (!/json/.test(props.contentType) || typeof props.content !== "string") return e(Original, props);
    let text = props.content;
    try {
      text = pretty(parse(text));
    } catch {
      // It is shown as it came.
    }
    const options = { language: "json", downloadable: true, canCopy: true, fileName: "reply.json" };
    return e("div", null, e("h5", null, "Response body"), e(system.getComponent("HighlightCode", true), options, text));
  };

  return {
    components: { RequestBody },
    wrapComponents: { responseBody: exactReply },
    // Reset empties the store, and RequestBody then puts the example back.
    statePlugins: { oas3: { wrapSelectors: { selectDefaultRequestBodyValue: () => () => undefined } } },
  };
}
