// The same as sdk_client.py, with the official TypeScript SDK.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [mode, url, calls] = process.argv.slice(2);
const authProvider = { token: async () => process.env.TOKEN };
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { authProvider }));
const texts = [];
for (const [name, args] of JSON.parse(calls)) {
  texts.push((await client.callTool({ name, arguments: args })).content[0].text);
}
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), texts }));
await client.close();
