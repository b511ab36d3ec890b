// Lists and calls tools with an official TypeScript client, and prints what it saw.

const { MCP_URL, MCP_CLIENT } = process.env;
const isOld = MCP_CLIENT === "v1";
const { Client, StreamableHTTPClientTransport } = isOld
  ? {
      ...(await import("@modelcontextprotocol/sdk/client/index.js")),
      ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
    }
  : await import("@modelcontextprotocol/client");

const options = MCP_CLIENT === "modern" ? { versionNegotiation: { mode: "auto" } } : {};
const client = new Client({ name: "test", version: "1" }, options);
const transport = new StreamableHTTPClientTransport(new URL(MCP_URL));
await client.connect(transport);

const progress = [];
const onprogress = (update) => progress.push(update.progress);
const call = (name, args, options) =>
  client.callTool({ name, arguments: args }, ...(isOld ? [undefined, options] : [options]));

const seen = {
  version: transport.protocolVersion,
  names: (await client.listTools()).tools.map((tool) => tool.name),
  echo: await call("echo", { word: "你好" }),
  refused: await call("echo", { wrong: 1 }),
  slow: await call("test_tool_with_progress", {}, { onprogress }),
  progress,
};
console.log(JSON.stringify(seen));
await client.close();
