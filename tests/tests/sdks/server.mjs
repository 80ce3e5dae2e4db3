// The server that main.rs describes, on the official TypeScript SDK.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";

import * as sdk from "@modelcontextprotocol/server";

const [era, transport] = process.argv.slice(2);
const object = (properties) => ({ type: "object", properties });

function greeter() {
  const server = new sdk.McpServer({ name: "greeter", version: "1" });
  const greeting = { type: "string", "x-mcp-header": "Greeting" };
  const inputSchema = sdk.fromJsonSchema(object({ greeting }));
  server.registerTool("greet", { inputSchema }, ({ greeting }, { mcpReq }) => {
    const person = sdk.acceptedContent(mcpReq.inputResponses, "who");
    if (!person) {
      const form = { message: "Who?", requestedSchema: object({ name: { type: "string" } }) };
      return sdk.inputRequired({ inputRequests: { who: sdk.inputRequired.elicit(form) } });
    }
    const revision =
      mcpReq.envelope?.[sdk.PROTOCOL_VERSION_META_KEY] ??
      server.server.getNegotiatedProtocolVersion();
    return { content: [{ type: "text", text: `${greeting}, ${person.name}, in ${revision}` }] };
  });
  return server;
}

async function sse() {
  const { SSEServerTransport } = await import("@modelcontextprotocol/server-legacy/sse");
  let session;
  return (request, response) => {
    if (request.url.startsWith("/messages")) return session.handlePostMessage(request, response);
    if (request.method !== "GET") return response.writeHead(405).end();
    session = new SSEServerTransport("/messages", response);
    return greeter().connect(session);
  };
}

async function streamable() {
  const node = await import("@modelcontextprotocol/node");
  if (era === "modern") return node.toNodeHandler(sdk.createMcpHandler(greeter));
  // That handler gives older clients no session, without which it cannot ask them anything.
  const session = new node.NodeStreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  await greeter().connect(session);
  return (request, response) => session.handleRequest(request, response);
}

if (transport === "stdio") {
  (await import("@modelcontextprotocol/server/stdio")).serveStdio(greeter);
} else {
  const listener = createServer(await (transport === "sse" ? sse() : streamable()));
  listener.listen(0, "127.0.0.1", () =>
    console.error(`listening on http://127.0.0.1:${listener.address().port}`),
  );
}
