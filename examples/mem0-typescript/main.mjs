// mem0's own client against `everwas serve`. After `npm install`:
// MEM0_TELEMETRY=false EVERWAS_TOKEN=ew_... node main.mjs
import { MemoryClient } from "mem0ai";

const host = process.env.EVERWAS_HOST ?? "http://127.0.0.1:8770";
const client = new MemoryClient({ host, apiKey: process.env.EVERWAS_TOKEN });

await client.add([{ role: "user", content: "I play the cello" }], { userId: "ana" });
const { results } = await client.search("cello", { filters: { user_id: "ana" } });
await client.update(results[0].id, { text: "I play the viola" });
console.log((await client.history(results[0].id)).map((row) => row.newMemory).join(" -> "));
