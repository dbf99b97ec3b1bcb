# Chromium and Playwright, for tests/dashboard.

# The tests measure whether pages fit, which depends on the fonts.
apt_install chromium fonts-inter fonts-wqy-microhei
[ -x "$CACHE/venv/bin/playwright" ] || pip_install playwright==1.66.1

export HABITUS_TEST_CHROMIUM=/usr/bin/chromium
