# What the bundled skills use: Dovecot, git, Graphviz, matplotlib and mermaid-cli. openpyxl writes a real workbook.

apt_install chromium dovecot-imapd git graphviz openssl
command -v node >/dev/null || apt_install nodejs
command -v npm >/dev/null || apt_install npm

"$CACHE/venv/bin/python" -c 'import matplotlib, openpyxl' 2>/dev/null || pip_install matplotlib openpyxl
[ -x "$CACHE/venv/bin/agentskills" ] || pip_install skills-ref==0.1.1
[ -x "$CACHE/mermaid/node_modules/.bin/mmdc" ] ||
    npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$CACHE/mermaid" \
        @mermaid-js/mermaid-cli@11.17.1

export PATH="$PATH:$CACHE/mermaid/node_modules/.bin"
export HABITUS_TEST_AGENTSKILLS="$CACHE/venv/bin/agentskills"
export HABITUS_TEST_DOVECOT=/usr/sbin/dovecot
