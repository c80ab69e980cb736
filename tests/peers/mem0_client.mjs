// Every call of mem0's TypeScript client that everwas serves, and some that it does not.
import assert from "node:assert/strict";
import { MemoryClient } from "mem0ai";

assert.equal(process.env.MEM0_TELEMETRY, "false");
assert.match(process.env.EVERWAS_HOST, /^http:\/\/127\.0\.0\.1:/);
const client = new MemoryClient({ host: process.env.EVERWAS_HOST, apiKey: process.env.EVERWAS_TOKEN });
const filters = { user_id: "bo" };
const add = async (content, more) =>
  (await client.add([{ role: "user", content }], { userId: "bo", ...more })).results[0].id;
const texts = (reply) => reply.results.map((item) => item.memory);

await client.ping();
const tea = await add("Likes tea", { metadata: { snake_case: 1 } });
const jam = await add("Likes jam", { agentId: "cook", expirationDate: "2999-01-01" });
assert.deepEqual(texts(await client.search("tea", { filters, topK: 1 })), ["Likes tea"]);
assert.deepEqual(texts(await client.getAll({ filters, page: 2, pageSize: 1 })), ["Likes jam"]);
await client.update(tea, { text: "Likes chai" });
await client.batchUpdate([{ memoryId: jam, text: "Likes honey" }]);
const got = await client.get(tea);
assert.deepEqual([got.memory, got.userId, got.metadata], ["Likes chai", "bo", { snake_case: 1 }]);
await client.delete(tea);
assert.deepEqual((await client.history(tea)).map((row) => row.newMemory), ["Likes tea", "Likes chai", null]);
assert.ok((await client.users()).results.some((each) => each.name === "cook"));
await client.batchDelete([await add("For now")]);
await client.deleteAll({ agentId: "cook" });
await add("For now");
await client.deleteUsers({ userId: "bo" });
assert.equal((await client.getAll({ filters })).count, 0);

await assert.rejects(client.get(tea), /not found/);
await assert.rejects(add("Likes tea", { userId: "another" }), /not for the scope/);
await assert.rejects(client.feedback({ memoryId: tea, feedback: "POSITIVE" }), /does not serve/);
await assert.rejects(client.getProject({}), /does not serve/);
