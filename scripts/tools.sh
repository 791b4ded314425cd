# shellcheck shell=bash
# Installers shared by the project's scripts. Source this from the root of the repository.

tools=$PWD/target/tools

fail() {
  echo "error: $*" >&2
  exit 1
}

need() {
  command -v "$1" >/dev/null || fail "$1 is not on PATH: install $2"
}

# python_tools VENV REQUIREMENTS: installs them, unless that very list is installed already.
python_tools() {
  local stamp=$1/installed-${2//\//-}
  if ! cmp -s "$2" "$stamp"; then
    need python3 "Python 3.11 or later"
    echo "Installing $2" >&2
    [ -x "$1/bin/pip" ] || python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
    cp "$2" "$stamp"
  fi
}

# conda_tools FOLDER CURE PACKAGE...: installs them from conda-forge, or fails with CURE.
conda_tools() {
  if [ ! -e "$1/installed" ]; then
    command -v micromamba >/dev/null || fail "$2"
    echo "Installing ${*:3}" >&2
    micromamba create --quiet --yes --prefix "$1" --channel conda-forge "${@:3}" >&2
    touch "$1/installed"
  fi
}

# Exports BACKSTOP_WASM_CARGO: a cargo that has the wasm32 target, with its rustc beside it.
wasm_cargo() {
  local target=wasm32-unknown-unknown
  if [ -n "${BACKSTOP_WASM_CARGO:-}" ]; then
    return
  elif [ -d "$(rustc --print target-libdir --target $target)" ]; then
    BACKSTOP_WASM_CARGO=$(command -v cargo)
  elif [ ! -e "$tools/rust-wasm/installed" ] && command -v rustup >/dev/null && rustup target add $target; then
    BACKSTOP_WASM_CARGO=$(command -v cargo)
  else
    conda_tools "$tools/rust-wasm" "Rust has no $target target: run 'rustup target add $target', or install micromamba" \
      rust=1.96.0 rust-std-$target=1.96.0
    BACKSTOP_WASM_CARGO=$tools/rust-wasm/bin/cargo
  fi
  export BACKSTOP_WASM_CARGO
}
