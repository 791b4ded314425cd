//! What commit d2f9910, the first release, wrote or documented still works.

mod commands;
mod policies;
mod settings;
mod stored;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A file that the first release's binaries wrote. `fixtures/make` says how.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/version-1").join(name)
}

fn json_fixture(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(fixture(name)).unwrap()).unwrap()
}

/// A copy of a folder, which a test may change.
fn copy_of(folder: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    assert!(Command::new("cp").arg("-R").arg(folder.join(".")).arg(copy.path()).status().unwrap().success());
    copy
}

/// What a command prints with `--json`.
fn json_of(command: &mut Command) -> Value {
    let output = command.arg("--json").output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{command:?}: {output:?}"))
}
