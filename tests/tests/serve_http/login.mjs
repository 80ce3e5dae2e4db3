// Logs in with the official TypeScript SDK, which is given only the URL, and calls `a__read`.
import {
  Client,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";

const kept = {};
const authProvider = {
  redirectUrl: "http://127.0.0.1/back",
  clientMetadata: { redirect_uris: ["http://127.0.0.1/back"] },
  redirectToAuthorization: async (url) => {
    const response = await fetch(url, { redirect: "manual" });
    kept.answer = new URL(response.headers.get("location")).searchParams;
  },
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => kept[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => {
    kept[name] = value;
  };
}

const transport = () => new StreamableHTTPClientTransport(new URL(process.argv[2]), { authProvider });
const newClient = () => new Client({ name: "ada", version: "1" });
const first = transport();
await newClient()
  .connect(first)
  .catch((error) => {
    if (!(error instanceof UnauthorizedError)) throw error;
  });
await first.finishAuth(kept.answer.get("code"));

const client = newClient();
await client.connect(transport());
console.log((await client.callTool({ name: "a__read", arguments: {} })).content[0].text);
await client.close();
