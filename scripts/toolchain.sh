# For other scripts to source: a Rust toolchain from conda-forge, which leaves the machine's own alone.

# usage: use_rust FOLDER VERSION TARGET...     Installs it there if need be, and puts it first on the path.
use_rust() {
    local folder=$1 version=$2 target wanted
    wanted=("rust=$version")
    for target in "$(uname -m)-unknown-linux-gnu" "${@:3}"; do wanted+=("rust-std-$target=$version"); done
    if [ "$(cat "$folder/installed" 2>/dev/null)" != "${wanted[*]}" ]; then
        micromamba create --quiet --yes --no-deps --channel conda-forge --prefix "$folder" "${wanted[@]}"
        echo "${wanted[*]}" >"$folder/installed"
    fi
    export PATH=$folder/bin:$PATH CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
    unset RUSTC RUSTDOC RUSTC_WORKSPACE_WRAPPER
}
