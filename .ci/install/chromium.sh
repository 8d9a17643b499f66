# The report's tests open it in Debian's Chromium, which Playwright drives.
command -v chromium >/dev/null || apt-get install -y --no-install-recommends chromium fonts-inter
