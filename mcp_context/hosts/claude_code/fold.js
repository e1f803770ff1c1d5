// Written by `mcp-context install`. If this throws, Claude Code goes on to its own summary.
export function register(on) {
  on("session.compact", async ($, e, next) => {
    const { server } = await $.mcp.connect("history");
    const event = {
      session_id: await $.session.id(),
      agent_id: e.agentId,
      model: await $.session.model(),
      instructions: e.instructions,
      api: await $.session.messages({ as: "api", agentId: e.agentId }),
      rows: e.messages.map(({ role, text, toolUses, toolResults = [] }) => ({
        role,
        text,
        toolUses: toolUses.map((use) => use.tool_use_id),
        toolResults: toolResults.map(({ tool_use_id, text, isError }) => ({ tool_use_id, text, isError })),
      })),
    };
    const reply = await $.mcp.call(server, "hook", { hook: "claude-code/compact", event }, { asApp: true });
    const { rows } = JSON.parse(reply.content[0].text);
    if (!rows) return next(e);
    // Thinking that arrives between now and the compaction itself would be bound to the unfolded history.
    if (e.trigger === "precompute") return { skip: "mcp-context will fold old results instead" };
    return { messages: rows.map((row) => (typeof row === "number" ? e.messages[row] : row)) };
  });
}
