import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { stdioParameters } from "mecha-run";

const command = ["npx", "-y", "@modelcontextprotocol/server-filesystem", "."];
const client = new Client({ name: "agent", version: "1.0.0" });
await client.connect(new StdioClientTransport(stdioParameters(command, { readOnly: true })));

console.log(await client.callTool({ name: "list_directory", arguments: { path: "." } }));

// The sandbox refuses this one.
const file = { path: "new.txt", content: "hello" };
console.log(await client.callTool({ name: "write_file", arguments: file }));

await client.close();
