// The client that main.rs describes, on the official TypeScript SDK.
import {
  Client,
  SSEClientTransport,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [era, transport, target, ...args] = process.argv.slice(2);
const authProvider = { token: async () => process.env.TOKEN };
const transports = {
  stdio: () => new StdioClientTransport({ command: target, args, env: process.env }),
  http: () => new StreamableHTTPClientTransport(new URL(target), { authProvider }),
  sse: () => new SSEClientTransport(new URL(target), { authProvider }),
};

const client = new Client(
  { name: "ada", version: "1" },
  {
    capabilities: { elicitation: {} },
    versionNegotiation: { mode: era === "legacy" ? "legacy" : "auto" },
  },
);
client.setRequestHandler("elicitation/create", () => ({
  action: "accept",
  content: { name: "Ada" },
}));
await client.connect(transports[transport]());

const report = { revision: client.getNegotiatedProtocolVersion(), tools: {} };
for (const { name } of (await client.listTools()).tools) {
  const result = await client.callTool({ name, arguments: { greeting: "Grüß dich" } });
  report.tools[name] = result.content[0].text;
}
await client.close();
console.log(JSON.stringify(report));
