//! Which hook a runtime needs, and how it is told to load it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::iter::once;
use std::path::Path;
use std::process::Command;

/// The entry point of AWS's base images, which keep their language in /var/lang.
const IMAGE_ENTRY_POINT: &str = "lambda-entrypoint.sh";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Python,
    Node,
}

impl Language {
    /// A later wrapper may come first, so any word of the command can be the program.
    pub(super) fn of(command: &Command) -> Option<Self> {
        once(command.get_program()).chain(command.get_args()).find_map(Self::of_program)
    }

    fn of_program(path: &OsStr) -> Option<Self> {
        let name = Path::new(path).file_name()?.to_str()?;
        match name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.') {
            "python" => Some(Self::Python),
            "node" | "nodejs" | "aws-lambda-ric" => Some(Self::Node),
            IMAGE_ENTRY_POINT if Path::new("/var/lang/bin/python3").exists() => Some(Self::Python),
            IMAGE_ENTRY_POINT if Path::new("/var/lang/bin/node").exists() => Some(Self::Node),
            _ => None,
        }
    }

    /// The name and source of each of its hook's files.
    pub(super) fn files(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Python => &[
                ("sitecustomize.py", include_str!("python/customize.py")),
                ("usercustomize.py", include_str!("python/customize.py")),
                ("backstop_hook.py", include_str!("python/backstop_hook.py")),
                ("backstop_describe.py", include_str!("python/backstop_describe.py")),
            ],
            Self::Node => &[
                ("preload.cjs", include_str!("node/preload.cjs")),
                ("loading.cjs", include_str!("node/loading.cjs")),
                ("probes.cjs", include_str!("node/probes.cjs")),
                ("notes.cjs", include_str!("node/notes.cjs")),
                ("describe.cjs", include_str!("node/describe.cjs")),
            ],
        }
    }

    /// Puts the hook first in a variable. The hook takes itself out again, so child processes do not get it.
    pub(super) fn load_from(self, folder: &Path, command: &mut Command) -> io::Result<()> {
        // Node knows its own file by its real path.
        let folder = folder.canonicalize()?;
        let plain = folder.to_str().filter(|path| !path.contains(|sign: char| sign == ':' || sign.is_control()));
        let folder = plain.ok_or_else(|| io::Error::other("the temporary folder's name cannot go in a variable"))?;
        let (variable, ours, separator) = match self {
            Self::Python => ("PYTHONPATH", folder.to_owned(), ":"),
            Self::Node => {
                let quoted = serde_json::Value::from(format!("{folder}/preload.cjs"));
                ("NODE_OPTIONS", format!("--require {quoted}"), " ")
            }
        };
        let mut value = OsString::from(ours);
        if let Some(theirs) = std::env::var_os(variable) {
            value.extend([separator.into(), theirs]);
        }
        command.env(variable, value);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_language_is_read_from_any_word_of_the_command() {
        for (line, language) in [
            ("/var/lang/bin/python3.13 /var/runtime/bootstrap.py", Some(Language::Python)),
            ("/opt/otel-handler /var/lang/bin/node --expose-gc /var/runtime/index.mjs", Some(Language::Node)),
            ("npx aws-lambda-ric app.handler", Some(Language::Node)),
            ("/var/lang/bin/java -cp /opt/python/lib nodes.Handler", None),
            ("./bootstrap", None),
        ] {
            let words: Vec<_> = line.split(' ').collect();
            assert_eq!(Language::of(Command::new(words[0]).args(&words[1..])), language, "{line}");
        }
    }
}
