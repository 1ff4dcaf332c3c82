// Registers EverOS's context engine with its config. OpenClaw 2026.5.7 passes an engine's factory
// something else, so on its own that engine would search its default server for its default user.

export const configured = (register) => (api) =>
  register({
    logger: api.logger,
    registerContextEngine: (id, create) =>
      // Its own `afterTurn` would memorise the question and the answer.
      api.registerContextEngine(id, () => ({ ...create(api.pluginConfig), async afterTurn() {} })),
  });
