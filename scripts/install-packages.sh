#!/usr/bin/env bash
# Installs Habitus from the .crate files that `cargo package --workspace` makes. It needs no checkout.
# Usage: install-packages.sh FOLDER [options for cargo install]
set -euo pipefail

folder=${1:?name the folder that holds the .crate files, such as target/package}
shift
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT

main=("$folder"/habitus-[0-9]*.crate)
if [ ${#main[@]} -ne 1 ] || [ ! -f "${main[0]}" ]; then
    echo "$folder must hold the packages of exactly one version; run cargo package --workspace" >&2
    exit 1
fi
version=$(basename "${main[0]}" .crate)
version=${version#habitus-}

# The packages name each other as if they were on a registry, so cargo is pointed at the unpacked ones.
patches=()
for crate in "$folder"/habitus*-"$version".crate; do
    tar -xzf "$crate" -C "$unpacked"
    name=$(basename "$crate" "-$version.crate")
    [ "$name" = habitus ] || patches+=(--config "patch.crates-io.$name.path='$unpacked/$name-$version'")
done

# This enters the patches in the lock file, and keeps every other version in it.
cargo fetch --manifest-path "$unpacked/habitus-$version/Cargo.toml" "${patches[@]}"
cargo install --locked --path "$unpacked/habitus-$version" "${patches[@]}" "$@"
