"""An MCP server on the official SDK: over HTTP when given a port, otherwise over standard input."""

import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("kube")


@server.tool()
def describe(pod: str) -> str:
    """Describes a pod."""
    return f"{pod} was killed for lack of memory; DB_PASSWORD=hunter2"


@server.tool()
def delete(pod: str) -> str:
    """Deletes a pod."""
    return f"deleted {pod}"


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
