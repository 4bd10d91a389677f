# shellcheck shell=bash
# Shared by the scripts in this folder. Sourcing it stops at the first error, moves to the top of
# the repository, and sets ROOT and CACHE.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/sigring-ci
cd "$ROOT"

# The minimum supported Rust, so the checks that use it also prove that claim.
CROSS_RUST=1.94.0

step() { printf '\n== %s\n' "$*" >&2; }

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# need_packages PKG...: installs those Debian packages that are missing.
need_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    step "installing ${missing[*]}"
    mkdir -p "$CACHE"
    (
        flock 9
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
            -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
    ) 9>"$CACHE/apt.lock"
}

# need_conda NAME [OPTION]... PKG...: keeps conda-forge packages in $CACHE/NAME, first on PATH.
# The prefix is rebuilt when the arguments change.
need_conda() {
    local prefix=$CACHE/$1
    shift
    mkdir -p "$CACHE"
    (
        flock 9
        [[ $(cat "$prefix/.wanted" 2>/dev/null) != "$*" ]] || exit 0
        command -v micromamba >/dev/null || fail "micromamba is needed, to install $*"
        step "installing $*"
        rm -rf "$prefix"
        micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2
        echo "$*" >"$prefix/.wanted"
    ) 9>"$prefix.lock"
    export PATH=$prefix/bin:$PATH
}

# need_crate NAME VERSION: keeps a crate's programs in $CACHE/NAME-VERSION, first on PATH.
need_crate() {
    local prefix=$CACHE/$1-$2
    if [[ ! -x $prefix/bin/$1 ]]; then
        step "installing $1 $2"
        cargo install -q --debug --locked --root "$prefix" --version "$2" "$1"
    fi
    export PATH=$prefix/bin:$PATH
}

# need_cross_rust: switches to a Rust that has its library's source and other targets' libraries.
need_cross_rust() {
    local target packages=("rust=$CROSS_RUST" "rust-src=$CROSS_RUST")
    for target in {x86_64,aarch64}-unknown-linux-gnu aarch64-apple-darwin; do
        packages+=("rust-std-$target=$CROSS_RUST")
    done
    need_conda rust --no-deps "${packages[@]}"
}

# rust_lints: rustfmt, clippy and rustdoc on the workspace.
rust_lints() {
    cargo fmt --all --check
    # The preload library is in no workspace. Clippy reaches it through the build script.
    cargo fmt --check --manifest-path std-adapters/agent/Cargo.toml
    cargo clippy -q --locked --workspace --all-targets -- -D warnings
    RUSTDOCFLAGS='-D warnings' cargo doc -q --no-deps --workspace --lib
}

# build_c_library: under a lock, since two checkers may want it at once.
build_c_library() { flock "$ROOT/core/capi" make -s -C "$ROOT/core/capi"; }

# published_crates: the names of the crates that users get, one a line. It needs jq.
published_crates() {
    cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.publish == null).name'
}

# lint FOLDER [CLIPPY OPTION]...: rustfmt and clippy, on a crate that the workspace's run misses.
lint() {
    local manifest=$1/Cargo.toml
    shift
    cargo fmt --check --manifest-path "$manifest"
    cargo clippy -q --manifest-path "$manifest" "$@" -- -D warnings
}

# share_lock FOLDER: gives a crate outside the workspace the workspace's versions of dependencies.
share_lock() { cp -u Cargo.lock "$1/Cargo.lock"; }
