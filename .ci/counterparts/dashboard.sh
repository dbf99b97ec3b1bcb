# Chromium and Playwright, for tests/dashboard.

apt_install chromium
[ -x "$CACHE/venv/bin/playwright" ] || pip_install playwright==1.66.1

export HABITUS_TEST_CHROMIUM=/usr/bin/chromium
