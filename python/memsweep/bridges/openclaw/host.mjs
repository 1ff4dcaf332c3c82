// Stands where OpenClaw would, to call its session hook or a plugin's. One JSON line in, one out.

import { once } from "node:events";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { format } from "node:util";

// Standard output is for replies alone.
const reply = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

let complaints = [];
const complain = (...words) => {
  complaints.push(format(...words));
  console.log(...words);
};
console.warn = complain;
console.error = complain;

// Plugins date what they store by the clock, so it runs from the session's date.
let clockOffset = 0;
const realNow = Date.now;
const now = () => realNow() + clockOffset;
globalThis.Date = new Proxy(Date, {
  construct: (real, given, target) =>
    Reflect.construct(real, given.length ? given : [now()], target),
  get: (real, key) => (key === "now" ? now : real[key]),
});

const load = (file) => import(pathToFileURL(file));
const plugin = {};

const operations = {
  async note({ handler, event }) {
    const hook = await load(handler);
    hook.default(event);
    await hook.flushSessionMemoryWritesForTest();
  },

  async register({ entry, config }) {
    plugin.module = await load(entry);
    const offered = {
      pluginConfig: config,
      logger: { debug() {}, info: console.log, warn: complain, error: complain },
      resolvePath: (path) => path,
      on(hook, handler) {
        if (hook === "agent_end") {
          plugin.store = (messages, context) => handler({ success: true, messages }, context);
        }
      },
      registerContextEngine(_id, create) {
        const engine = create(config);
        // Told that nothing came before the turn, it would keep only the last exchange.
        plugin.store = (messages, context) =>
          engine.afterTurn({ ...context, messages: [{}, ...messages], prePromptMessageCount: 1 });
      },
    };
    plugin.api = new Proxy(offered, {
      get: (api, key) => api[key] ?? (/^register[A-Z]/.test(String(key)) ? () => {} : undefined),
    });
    const definition = plugin.module.default;
    await (definition.register ? definition.register(plugin.api) : definition(plugin.api));
    if (!plugin.store) throw new Error(`${entry} registered no hook that stores a conversation`);
  },

  async store({ messages, key, time }) {
    clockOffset = time === null ? 0 : time - realNow();
    await plugin.store(messages, {
      agentId: "main",
      sessionId: key,
      sessionKey: `agent:main:${key}`,
    });
  },

  // Reads from the service behind a plugin, for what the plugin itself does not offer.
  async read({ url, headers, body }) {
    const response = await fetch(url, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...headers },
      body: JSON.stringify(body),
    });
    if (!response.ok)
      throw new Error(`HTTP ${response.status}: ${(await response.text()).slice(0, 300)}`);
    return await response.json();
  },

  async searchMem0({ query, options }) {
    const { createProvider, mem0ConfigSchema } = plugin.module;
    plugin.provider ??= createProvider(mem0ConfigSchema.parse(plugin.api.pluginConfig), plugin.api);
    return await plugin.provider.search(query, options);
  },
};

// A hook may return before its work ends. That work has ended when nothing keeps Node running.
async function backgroundWork() {
  process.stdin.unref();
  await once(process, "beforeExit");
  process.stdin.ref();
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  complaints = [];
  try {
    const result = await operations[request.op](request);
    await backgroundWork();
    reply(`${JSON.stringify({ result, complaints })}\n`);
  } catch (error) {
    console.log(error);
    reply(`${JSON.stringify({ error: String(error) })}\n`);
  }
}
