# Chromium and two real MCP servers, for tests/web_tools.

apt_install chromium
command -v node >/dev/null || apt_install nodejs
command -v npm >/dev/null || apt_install npm

[ -x "$CACHE/venv/bin/mcp-server-time" ] || pip_install mcp-server-time==2026.10.19
[ -x "$CACHE/mcp/node_modules/.bin/mcp-server-everything" ] ||
    npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$CACHE/mcp" \
        @modelcontextprotocol/server-everything@2026.8.31

export HABITUS_TEST_CHROMIUM=/usr/bin/chromium
export HABITUS_TEST_MCP_TIME="$CACHE/venv/bin/mcp-server-time"
export HABITUS_TEST_MCP_EVERYTHING="$CACHE/mcp/node_modules/.bin/mcp-server-everything"
