// The page at /docs: Swagger UI, for one model at a time, as it cannot draw the routes of a thousand.

import { download, h, problem } from "./dom.js";
import { parse, pretty } from "./json.js";
import { authorization, BASE, call, read } from "./server.js";
import { start } from "./shell.js";
import { exactBodies } from "./swagger.js";

const DARK = matchMedia("(prefers-color-scheme: dark)");
DARK.onchange = () => document.documentElement.classList.toggle("dark-mode", DARK.matches);
DARK.onchange();

/** With each example as text, since Swagger UI would round its long numbers. */
function specOf(text) {
  const spec = JSON.parse(text);
  for (const [path, item] of parse(text).get("paths")) {
    const exact = item.get("post")?.get("requestBody").get("content").get("application/json").get("examples");
    for (const [title, example] of exact ?? []) {
      const { examples } = spec.paths[path].post.requestBody.content["application/json"];
      examples[title].value = pretty(example.get("value"));
    }
  }
  return spec;
}

/** A link cannot send the token. */
async function downloadExample(event) {
  const link = event.target.closest("a[href*='/openapi/example?']");
  if (!link) return;
  event.preventDefault();
  try {
    download((await call(`openapi/example${link.search}`)).body, "request.json");
  } catch (error) {
    link.after(problem(error));
  }
}

start("docs", async (model, { needsToken, signal }) => {
  const spec = specOf(await read("openapi.json", { model }, signal));
  const routes = h("div.routes", { onclick: downloadExample });
  const swagger = SwaggerUIBundle({
    spec: { ...spec, servers: [{ url: BASE.href.slice(0, -1) }] },
    domNode: routes,
    plugins: [exactBodies],
    validatorUrl: null,
    defaultModelsExpandDepth: -1,
    displayRequestDuration: true,
    // The token goes in last, so that the curl command on the screen never has it.
    showMutatedRequest: false,
    requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...authorization() } }),
  });
  if (needsToken) {
    swagger.authActions.authorize({ bearer: { value: "TOKEN", schema: spec.components.securitySchemes.bearer } });
  }
  return routes;
});
