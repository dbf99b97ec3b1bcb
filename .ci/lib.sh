# Shared by .ci/run and the files in .ci/counterparts. An installer does nothing when its work is done.

CACHE=${CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/habitus-ci}
mkdir -p "$CACHE"
export CACHE PATH="$CACHE/venv/bin:$PATH"

apt_install() {
    local missing=() package
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    [ "$(id -u)" -eq 0 ] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

pip_install() {
    [ -x "$CACHE/venv/bin/pip" ] || python3 -m venv "$CACHE/venv"
    "$CACHE/venv/bin/pip" install --quiet "$@"
}

# Real servers can be slow on a busy machine. Up to three failed tests are named, and run once more by themselves.
with_one_retry() {
    local log=$CACHE/tests.log failed
    "$@" 2>&1 | tee "$log" && return
    mapfile -t failed < <(sed -n 's/^test \(.*\) \.\.\. FAILED$/\1/p' "$log")
    [ ${#failed[@]} -ge 1 ] && [ ${#failed[@]} -le 3 ] || return 1
    # A program that crashed has no result line.
    [ "$(grep -c '^error: test failed' "$log")" -eq "$(grep -c '^test result: FAILED' "$log")" ] || return 1
    printf '\nFailed once, and to be mended even if it now passes: %s\n' "${failed[@]}"
    cargo test --workspace -- --include-ignored --test-threads 1 --exact "${failed[@]}"
}
