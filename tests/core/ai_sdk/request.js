// Reads messages on stdin, and prints the input that the AI SDK would send to OpenAI for them. Nothing is sent.
import { json } from "node:stream/consumers";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText } from "ai";

const openai = createOpenAI({
  apiKey: "none",
  fetch: async (_, { body }) => {
    console.log(JSON.stringify(JSON.parse(body).input));
    return Response.json({ id: "r", created_at: 0, model: "gpt-5", output: [] });
  },
});
const { shell, localShell, applyPatch, computer } = openai.tools;
await generateText({
  model: openai.responses("gpt-5"),
  tools: { shell: shell({}), local_shell: localShell({}), apply_patch: applyPatch({}), computer: computer({}) },
  messages: await json(process.stdin),
});
