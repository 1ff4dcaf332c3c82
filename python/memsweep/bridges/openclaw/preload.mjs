// Loaded before OpenClaw and before the host, so that no plugin fails without a word.

import { writeSync } from "node:fs";

// Mem0's plugin lets the agent answer with no memories if recall takes 8 seconds, and a call may
// wait far longer for a rate limit.
const MEM0_RECALL_MS = 8000;
const realSetTimeout = globalThis.setTimeout;
globalThis.setTimeout = new Proxy(realSetTimeout, {
  apply: (real, self, given) =>
    given[1] === MEM0_RECALL_MS && /@mem0[\\/]openclaw-mem0/.test(new Error().stack)
      ? real(() => {}, 0)
      : Reflect.apply(real, self, given),
});

// The EverMemOS server groups what it finds, and the plugin of the same commit reads a flat list.
function ungroup({ memories, scores }) {
  return memories.flatMap((groups, place) =>
    groups.memory_type
      ? [groups]
      : Object.entries(groups).flatMap(([group, members]) =>
          members.map((memory, rank) => ({ ...memory, score: scores[place][group][rank] })),
        ),
  );
}

const realFetch = globalThis.fetch;

async function askService(url, options) {
  // No redirect may carry the key elsewhere.
  const response = await realFetch(url, { ...options, redirect: "error" });
  if (!response.ok) return response;
  const body = await response.json();
  // An error can come with status 200, which a plugin takes for no memories.
  if ((body.code ?? 0) !== 0 || body.status === "failed") {
    throw new Error(`${body.code ?? body.status}: ${body.message}`);
  }
  if (body.result?.memories) body.result.memories = ungroup(body.result);
  writeSync(2, `memsweep: the service served ${new URL(url).pathname}\n`);
  return Response.json(body);
}

// Not thrown: MemOS's plugin would leave its timer running, and Node with it.
function asFailure(error) {
  const reason = String(error.cause?.message ?? error.message);
  writeSync(2, `memsweep: the service failed: ${reason}\n`);
  return new Response(reason, { status: 502 });
}

const service = process.env.MEMSWEEP_SERVICE;
if (service) {
  globalThis.fetch = (url, options) =>
    String(url).startsWith(service)
      ? askService(url, options).catch(asFailure)
      : realFetch(url, options);
}
