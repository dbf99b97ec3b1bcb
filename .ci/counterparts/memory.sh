# The reference MCP memory server, for tests/memory.

command -v node >/dev/null || apt_install nodejs
command -v npm >/dev/null || apt_install npm

[ -x "$CACHE/mcp-memory/node_modules/.bin/mcp-server-memory" ] ||
    npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$CACHE/mcp-memory" \
        @modelcontextprotocol/server-memory@2026.8.31

export HABITUS_TEST_MCP_MEMORY="$CACHE/mcp-memory/node_modules/.bin/mcp-server-memory"
