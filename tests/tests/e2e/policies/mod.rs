//! Testing, comparing, publishing and swapping policies, through the built programs.

mod commands;
mod swap;

use std::fs;
use std::path::PathBuf;

use backstop_tests::backstop;
use serde_json::Value;
use tempfile::TempDir;

/// A folder in which to run `backstop`.
struct Desk {
    folder: TempDir,
    endpoint: String,
}

#[derive(Debug)]
struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Desk {
    /// It holds `v1.toml`, which parks `LedgerClosed`, and `v2.toml`, which retries it after an hour.
    fn new(endpoint: &str) -> Self {
        let desk = Self { folder: TempDir::new().unwrap(), endpoint: endpoint.into() };
        for (version, treatment) in [(1, "class = 'permanent'"), (2, "tiers = ['1h']")] {
            let rule = format!("[[rule]]\nname = 'ledger'\nerror-type = 'LedgerClosed'\n{treatment}");
            desk.write(&format!("v{version}.toml"), &format!("name = 'orders'\nversion = '{version}'\n{rule}"));
        }
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Runs `backstop` with the words of `line`.
    fn run(&self, line: &str) -> Ran {
        let output = backstop(&self.endpoint).args(line.split(' ')).current_dir(&self.folder).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    fn json(&self, line: &str, status: i32) -> Value {
        let ran = self.run(&format!("--json {line}"));
        assert_eq!(ran.status, status, "{ran:#?}");
        serde_json::from_str(&ran.stdout).unwrap()
    }
}
