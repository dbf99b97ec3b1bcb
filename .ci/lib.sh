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
