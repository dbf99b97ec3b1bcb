# The official Python SDKs of ACP and MCP, and nginx as a TLS proxy. The SSH tunnel uses what sshd.sh installs.
pip_install agent-client-protocol==1.1.0 mcp==2.4.1
apt_install openssl

# Unpacked, since installing the package would start a web server.
if [ ! -x "$CACHE/nginx/usr/sbin/nginx" ]; then
    mkdir -p "$CACHE/nginx"
    (
        cd "$CACHE/nginx"
        apt-get -qq download nginx 2>/dev/null || { apt-get -qq update && apt-get -qq download nginx; }
        dpkg-deb -x nginx_*.deb .
    )
fi

export HABITUS_TEST_SDK_PYTHON="$CACHE/venv/bin/python"
export HABITUS_TEST_NGINX="$CACHE/nginx/usr/sbin/nginx"
