// A typed client of `everwas serve`. Save its /openapi.json in this folder, and then:
// npm install && npm run build && npm start -- http://127.0.0.1:8770 customer/7
import createClient from "openapi-fetch";
import type { components, paths } from "./everwas.js";

type Problem = components["schemas"]["Problem"];

const [baseUrl, scope] = process.argv.slice(2);
const api = createClient<paths>({ baseUrl });
const params = { query: { scope, actor: "billing" } };

function ok<T>({ data, error }: { data?: T; error?: Problem }): T {
  if (data === undefined) throw new Error(`${error?.error}: ${error?.message}`);
  return data;
}

const body = { subject: "Acme", predicate: "PLAN", object: "free", metadata: { seats: 3 } };
const first = ok(await api.POST("/v1/remember", { params, body }));

const { lease } = ok(await api.POST("/v1/lock", { params, body: { name: "upgrade" } }));
const upgraded = ok(
  await api.POST("/v1/update", {
    params: { ...params, header: { "Everwas-Lease": lease } },
    body: { fact: first.fact!.id, object: "pro", metadata: { seats: 12 } },
  }),
);
ok(await api.POST("/v1/unlock", { params: { query: { scope } }, body: { lease } }));

const filters = JSON.stringify({ seats: { gte: 10 } });
const large = ok(await api.GET("/v1/facts", { params: { query: { scope, filters } } }));
console.log(large.map((fact) => `${fact.text} since ${fact.periods[0].valid_from}`));

const query = { scope, fact: upgraded.fact!.id };
const history = ok(await api.GET("/v1/history", { params: { query } }));
console.log(history.map((fact) => fact.object).join(" -> "));
