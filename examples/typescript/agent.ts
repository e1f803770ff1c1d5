// An agent on Anthropic's SDK that mcp-context keeps inside its window, with caching and thinking on.
// Usage: npm start -- FILE "What to find out about it"
import { readFile } from "node:fs/promises";
import Anthropic from "@anthropic-ai/sdk";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

type Fit = {
  action: "send" | "summarize" | "stop";
  messages: Anthropic.MessageParam[];
  summary_request: { messages: Anthropic.MessageParam[]; max_tokens: number };
  overflow: boolean;
  note: string;
};

const [file, task] = process.argv.slice(2);
if (!task) throw new Error('Usage: npm start -- FILE "What to find out about it"');
const lines = (await readFile(file, "utf8")).split("\n");
const model = "claude-opus-5-6";
const maxTokens = 4000;
const conversation = crypto.randomUUID();

const anthropic = new Anthropic();
const mcp = new Client({ name: "example", version: "1.0.0" });
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => name.startsWith("MCP_CONTEXT_")));
await mcp.connect(new StdioClientTransport({ command: "mcp-context", args: ["serve"], env: env as Record<string, string> }));

// The tools are declared from the first request: a later change would cost the cache and all thinking so far.
const retrieval = (await mcp.listTools()).tools.filter((tool) => ["grep_history", "read_history"].includes(tool.name));
const tools: Anthropic.Tool[] = [
  {
    name: "read_page",
    description: "Read 60 lines of the file. Pages count from 1.",
    input_schema: { type: "object", properties: { page: { type: "integer" } }, required: ["page"] },
  },
  ...retrieval.map(({ name, description, inputSchema }) => {
    const { conversation: _, ...properties } = inputSchema.properties ?? {};
    return { name, description, input_schema: { ...inputSchema, properties } };
  }),
];
const messages: Anthropic.MessageParam[] = [{ role: "user", content: task }];
const modelCard = await anthropic.models.retrieve(model);

async function context(name: string, options: object): Promise<Fit> {
  const reply = await mcp.callTool({ name, arguments: { conversation, messages, model, ...options } });
  if (reply.isError) throw new Error(JSON.stringify(reply.content));
  return reply.structuredContent as Fit;
}

function fit(last: object): Promise<Fit> {
  return context("fit_context", { model_card: modelCard, max_output_tokens: maxTokens, compaction: true, ...last });
}

async function nextAnswer(usage?: Anthropic.Usage): Promise<Anthropic.Message> {
  let next = await fit({ usage });
  while (next.action !== "stop") {
    const summarizing = next.action === "summarize";
    const request = summarizing ? next.summary_request : { messages: next.messages, max_tokens: maxTokens };
    let response;
    try {
      response = await anthropic.messages.create({
        ...request,
        model,
        tools,
        thinking: { type: "adaptive" },
        cache_control: { type: "ephemeral" },
      });
    } catch (thrown) {
      if (!(thrown instanceof Anthropic.APIError)) throw thrown;
      const error = { status: thrown.status, body: thrown.error };
      next = await (summarizing ? context("compact_history", { error }) : fit({ error }));
      if (!next.overflow) throw thrown;
      continue;
    }
    if (!summarizing) return response;
    next = await context("compact_history", { response });
  }
  throw new Error(next.note);
}

async function runTool({ id, name, input }: Anthropic.ToolUseBlock): Promise<Anthropic.ToolResultBlockParam> {
  const result = { type: "tool_result", tool_use_id: id } as const;
  if (name === "read_page") {
    const start = ((input as { page: number }).page - 1) * 60;
    return { ...result, content: lines.slice(start, start + 60).join("\n") || "That is past the end." };
  }
  if (!retrieval.some((tool) => tool.name === name)) return { ...result, content: "No such tool.", is_error: true };
  // `conversation` comes last, so the model cannot name another.
  const reply = await mcp.callTool({ name, arguments: { ...(input as object), conversation } });
  return { ...result, content: reply.content.filter((part) => part.type === "text"), is_error: reply.isError };
}

try {
  let response = await nextAnswer();
  while (response.stop_reason === "tool_use") {
    const results = await Promise.all(response.content.filter((block) => block.type === "tool_use").map(runTool));
    messages.push({ role: "assistant", content: response.content }, { role: "user", content: results });
    response = await nextAnswer(response.usage);
  }
  for (const block of response.content) if (block.type === "text") console.log(block.text);
} finally {
  await mcp.close();
}
