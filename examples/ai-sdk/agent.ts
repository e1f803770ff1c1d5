// An agent on the Vercel AI SDK that mcp-context keeps inside its window, from `prepareStep`.
// Usage: npm start -- FILE "What to find out about it"
import { readFile } from "node:fs/promises";
import { openai } from "@ai-sdk/openai";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { generateText, isStepCount, jsonSchema, tool, type ModelMessage, type ToolSet } from "ai";
import { z } from "zod";

type Fit = {
  action: "send" | "summarize" | "stop";
  messages: ModelMessage[];
  summary_request: { messages: ModelMessage[]; max_tokens: number };
  note: string;
};

const [file, task] = process.argv.slice(2);
if (!task) throw new Error('Usage: npm start -- FILE "What to find out about it"');
const lines = (await readFile(file, "utf8")).split("\n");
const model = openai.chat("gpt-5.2");
const contextWindow = 32_000;
const conversation = crypto.randomUUID();

const mcp = new Client({ name: "example", version: "1.0.0" });
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => name.startsWith("MCP_CONTEXT_")));
await mcp.connect(new StdioClientTransport({ command: "mcp-context", args: ["serve"], env: env as Record<string, string> }));

const tools: ToolSet = {
  read_page: tool({
    description: "Read 60 lines of the file. Pages count from 1.",
    inputSchema: z.object({ page: z.number().int().min(1) }),
    execute: ({ page }) => lines.slice((page - 1) * 60, page * 60).join("\n") || "That is past the end.",
  }),
};
for (const { name, description, inputSchema } of (await mcp.listTools()).tools) {
  if (name !== "grep_history" && name !== "read_history") continue;
  const { conversation: _, cursor: __, ...properties } = inputSchema.properties ?? {};
  tools[name] = tool({
    description,
    inputSchema: jsonSchema<object>({ ...inputSchema, properties } as object),
    execute: async (input) => {
      // `conversation` comes last, so the model cannot name another.
      const reply = await mcp.callTool({ name, arguments: { ...input, conversation } });
      return reply.content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
    },
  });
}

async function context(name: string, options: object): Promise<Fit> {
  const reply = await mcp.callTool({ name, arguments: { conversation, format: "ai-sdk", model: model.modelId, ...options } });
  if (reply.isError) throw new Error(JSON.stringify(reply.content));
  return reply.structuredContent as Fit;
}

async function fitted(messages: ModelMessage[], usage?: object): Promise<ModelMessage[]> {
  let next = await context("fit_context", { messages, usage, context_window: contextWindow, compaction: true });
  while (next.action === "summarize") {
    // The same tools, which keeps the provider's cache, but none of them may run.
    const declared = Object.fromEntries(Object.entries(tools).map(([name, own]) => [name, { ...own, execute: undefined }]));
    const { messages: asked, max_tokens: maxOutputTokens } = next.summary_request;
    const answer = await generateText({ model, tools: declared as ToolSet, messages: asked, maxOutputTokens });
    const { text, finishReason, toolCalls } = answer;
    next = await context("compact_history", { messages, response: { text, finishReason, toolCalls, usage: answer.usage } });
  }
  if (next.action === "stop") throw new Error(next.note);
  return next.messages;
}

try {
  const { text } = await generateText({
    model,
    tools,
    prompt: task,
    stopWhen: isStepCount(1000),
    prepareStep: async ({ initialMessages, responseMessages, steps }) => ({
      messages: await fitted([...initialMessages, ...responseMessages], steps.at(-1)?.usage),
    }),
  });
  console.log(text);
} finally {
  await mcp.close();
}
