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

# Each of these puts conda-forge's build of a toolchain on PATH, unless a recent one is there already.
node_tools() {
  if ! command -v npm >/dev/null || [ "$(node -p 'parseInt(process.versions.node)')" -lt 20 ]; then
    conda_tools "$tools/node" "install Node.js 20 or later, or micromamba" nodejs=22
    PATH=$tools/node/bin:$PATH
  fi
}

java_tools() {
  if ! command -v mvn >/dev/null || ! javac --release 17 --version >/dev/null 2>&1; then
    conda_tools "$tools/java" "install Maven and a JDK of version 17 or later, or micromamba" openjdk=21 maven
    export JAVA_HOME=$tools/java/lib/jvm
    PATH=$JAVA_HOME/bin:$tools/java/bin:$PATH
  fi
}

go_tools() {
  if ! go -C examples/go list -m >/dev/null 2>&1; then
    conda_tools "$tools/go" "install Go 1.26 or later, or micromamba" 'go-nocgo>=1.26'
    unset GOROOT
    PATH=$tools/go/bin:$PATH
  fi
  export CGO_ENABLED=0
}

# maven_libraries POM FOLDER: puts the jars that POM lists there, unless that very list is installed already.
maven_libraries() {
  if ! cmp -s "$1" "$2/installed"; then
    echo "Installing the libraries of $1" >&2
    rm -f "$2"/*.jar
    mvn --quiet --batch-mode --file "$1" -DoutputDirectory="$2" \
      org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
    cp "$1" "$2/installed"
  fi
}

# java_libraries FOLDER: puts the jars of the Java example there, with AWS's runtime client.
java_libraries() {
  maven_libraries examples/java/pom.xml "$1"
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
