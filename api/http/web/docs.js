// The OpenAPI description, as a page.
import { byId, h, render } from "./dom.js";

const spec = await (await fetch("/openapi.json")).json();

function kind(schema) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.anyOf) return schema.anyOf.filter((s) => s.type !== "null").map(kind).join(" or ");
  if (schema.enum) return schema.enum.join(" | ");
  return schema.type === "array" ? `list of ${kind(schema.items)}` : schema.type ?? "any JSON";
}

function fields(operation) {
  const named = operation.requestBody?.content["application/json"].schema;
  const body = named ? spec.components.schemas[kind(named)] : { properties: {} };
  const inBody = Object.entries(body.properties).map(([name, schema]) => (
    { name, schema, in: "body", required: body.required?.includes(name), description: schema.description }));
  return [...(operation.parameters ?? []), ...inBody].map((field) => h("tr", {},
    h("td", {}, h("code", {}, field.name), field.required && " *"),
    [field.in, kind(field.schema), field.description].map((text) => h("td", { class: "dim" }, text))));
}

const sections = new Map();
for (const [path, methods] of Object.entries(spec.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    sections.set(operation.tags[0], [...(sections.get(operation.tags[0]) ?? []), h("details", { class: "card" },
      h("summary", {}, h("code", {}, `${method.toUpperCase()} ${path}`), h("span", { class: "dim" }, operation.description)),
      h("table", {}, fields(operation)))]);
  }
}
render(byId("list"),
  h("h1", {}, `everwas ${spec.info.version}`),
  h("p", {}, "Send a token as ", h("code", {}, "Authorization: Bearer …"), ". A * marks what is required. For programs: ",
    h("a", { href: "/openapi.json" }, "openapi.json"), "."),
  [...sections].map(([tag, routes]) => [h("h2", {}, tag), routes]));
