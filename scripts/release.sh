#!/usr/bin/env bash
# Makes the release tarballs for this machine's platform in dist/.
# Usage: scripts/release.sh [full] [light]    (both by default; light has no embedded model)
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml | head -n 1)
platform=$(rustc -vV | sed -n 's/^host: //p')
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT

pack() {
    local name=$1-$version-$platform
    local root=$staging/$name
    shift
    cargo install --locked --profile dist --no-track --path . --root "$root" "$@"
    mkdir -p dist "$root"/share/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/habitus}
    "$root/bin/habitus" man "$root/share/man/man1" >/dev/null
    "$root/bin/habitus" completions bash >"$root/share/bash-completion/completions/habitus"
    "$root/bin/habitus" completions zsh >"$root/share/zsh/site-functions/_habitus"
    "$root/bin/habitus" completions fish >"$root/share/fish/vendor_completions.d/habitus.fish"
    cp -R README.md CHANGELOG.md LICENSE docs "$root/share/doc/habitus"
    tar -czf "dist/$name.tar.gz" -C "$staging" "$name"
    (cd dist && { sha256sum "$name.tar.gz" 2>/dev/null || shasum -a 256 "$name.tar.gz"; } >"$name.tar.gz.sha256")
    echo "dist/$name.tar.gz"
}

[ $# -gt 0 ] || set -- full light
for kind in "$@"; do
    case $kind in
    full) pack habitus ;;
    light) pack habitus-light --no-default-features ;;
    *) echo "usage: $0 [full] [light]" >&2 && exit 2 ;;
    esac
done
