//! The hook that gets whole errors out of Python and Node, whose clients report only a type and a text.
//!
//! Its source is written to a private folder, and loaded through the runtime's environment.
//! It answers by adding lines to a file there, so what the runtime posts stays as it was.

mod language;
mod notes;

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use backstop_driver::vars_from_env;
use backstop_engine::SettingError;
use tempfile::TempDir;

use self::language::Language;
pub(super) use self::notes::Notes;

/// Enough for a long error from each of 10,000 records.
const MAX_NOTES_BYTES: u64 = 128 << 20;

/// Dropping it removes its folder.
pub(super) struct Hook {
    folder: TempDir,
}

impl Hook {
    /// Makes `command` load the hook. None if it has no use for one, or the hook cannot be written.
    pub(super) fn attach(command: &mut Command) -> Result<Option<Self>, SettingError> {
        let wanted = vars_from_env().switch("BACKSTOP_ERROR_HOOK")?.unwrap_or(true);
        let Some(language) = Language::of(command).filter(|_| wanted) else { return Ok(None) };
        let warn = |problem: &io::Error| {
            tracing::warn!(event = "hook_unavailable", %problem, "errors will have only a type and a text");
        };
        Ok(Self::write(language, command).inspect_err(warn).ok())
    }

    fn write(language: Language, command: &mut Command) -> io::Result<Self> {
        // The dot spares it from `rm -rf /tmp/*`.
        let folder =
            tempfile::Builder::new().prefix(".backstop-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        for (name, source) in language.files() {
            fs::write(folder.path().join(name), source)?;
        }
        language.load_from(folder.path(), command)?;
        Ok(Self { folder })
    }

    /// What it has noted since the last time. After a healthy call there is no file.
    pub(super) fn take_notes(&self) -> Notes {
        let path = self.folder.path().join("notes");
        let Ok(file) = File::open(&path) else { return Notes::default() };
        fs::remove_file(path).ok();
        Notes::read(BufReader::new(file.take(MAX_NOTES_BYTES)))
    }
}
