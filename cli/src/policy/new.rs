//! `backstop policy new`.

use std::fmt;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use backstop_driver::terminal::printable;
use serde::Serialize;

use crate::Globals;
use crate::output::{Status, shell_word};

/// Start a policy in Rust, JavaScript or Python
///
/// The project has an example policy and its tests, and needs nothing from Backstop's source tree.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  backstop policy new orders-policy
  backstop policy new orders-policy --language javascript")]
pub(crate) struct Args {
    /// A new or empty folder; its name becomes the policy's
    folder: PathBuf,
    /// The language to write it in
    #[arg(short, long, alias = "lang", value_enum, ignore_case = true, default_value_t)]
    language: Language,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Language {
    #[default]
    Rust,
    #[value(alias = "js")]
    Javascript,
    #[value(alias = "py")]
    Python,
}

/// Pairs each file of a project with the contents of a file under `guest/`, through links that let this crate be packaged.
macro_rules! files {
    ($($file:literal <- $source:literal,)*) => { &[$(($file, include_str!(concat!("../../guest/", $source))),)*] };
}

type Files = &'static [(&'static str, &'static str)];

const SHARED: Files = files![
    ".gitignore" <- "templates/gitignore.in",
    "README.md" <- "templates/README.md.in",
    "cases.toml" <- "templates/cases.toml",
];

struct Template {
    files: Files,
    /// The file to edit.
    source: &'static str,
    /// Runs the native tests.
    test: Option<&'static str>,
    /// What is a copy of Backstop's own files.
    vendored: &'static str,
}

const RUST: Template = Template {
    files: files![
        "Cargo.toml" <- "templates/rust/Cargo.toml.in",
        "src/lib.rs" <- "templates/rust/src/lib.rs",
        "vendor/backstop-policy/Cargo.toml" <- "templates/rust/sdk.toml.in",
        "vendor/backstop-policy/src/envelope.rs" <- "sdk/src/envelope.rs",
        "vendor/backstop-policy/src/extras.rs" <- "sdk/src/extras.rs",
        "vendor/backstop-policy/src/failure.rs" <- "sdk/src/failure.rs",
        "vendor/backstop-policy/src/json.rs" <- "sdk/src/json.rs",
        "vendor/backstop-policy/src/lib.rs" <- "sdk/src/lib.rs",
        "vendor/backstop-policy/src/message.rs" <- "sdk/src/message.rs",
        "vendor/backstop-policy/src/retry.rs" <- "sdk/src/retry.rs",
        "vendor/backstop-policy/src/testing.rs" <- "sdk/src/testing.rs",
        "vendor/backstop-policy/src/verdict.rs" <- "sdk/src/verdict.rs",
        "vendor/backstop-policy/wit/policy.wit" <- "../wit/policy.wit",
    ],
    source: "src/lib.rs",
    test: Some("cargo test"),
    vendored: "`vendor/`",
};

const JAVASCRIPT: Template = Template {
    files: files![
        "backstop.mjs" <- "templates/javascript/backstop.mjs",
        "package.json" <- "templates/javascript/package.json.in",
        "policy.mjs" <- "templates/javascript/policy.mjs",
        "policy.test.mjs" <- "templates/javascript/policy.test.mjs",
        "wit/policy.wit" <- "../wit/policy.wit",
    ],
    source: "policy.mjs",
    test: Some("npm test"),
    vendored: "`backstop.mjs` and `wit/`",
};

const PYTHON: Template = Template {
    files: files![
        "policy.py" <- "templates/python/policy.py",
        "requirements.txt" <- "templates/python/requirements.txt",
        "wit/policy.wit" <- "../wit/policy.wit",
    ],
    source: "policy.py",
    test: None,
    vendored: "`wit/`",
};

#[derive(Serialize)]
struct Created {
    folder: String,
    name: String,
    source: &'static str,
    /// Commands that test and build it, in its folder.
    next: Vec<&'static str>,
}

pub(crate) fn run(Args { folder, language }: Args, globals: &Globals) -> Result<Status> {
    let template = match language {
        Language::Rust => RUST,
        Language::Javascript => JAVASCRIPT,
        Language::Python => PYTHON,
    };
    if fs::read_dir(&folder).is_ok_and(|entries| entries.flatten().any(|entry| entry.file_name() != ".git")) {
        bail!("{} is not empty; choose a new folder", folder.display());
    }
    let name = package_name(&std::path::absolute(&folder)?.file_name().unwrap_or_default().to_string_lossy());
    let build = ["backstop policy build .", "backstop policy test policy.wasm cases.toml"];
    let next: Vec<_> = template.test.into_iter().chain(build).collect();
    let blanks = [
        ("__NAME__", name.as_str()),
        ("__BACKSTOP_VERSION__", env!("CARGO_PKG_VERSION")),
        ("__SOURCE__", template.source),
        ("__COMMANDS__", &next.join("\n")),
        ("__VENDORED__", template.vendored),
    ];
    for (file, contents) in SHARED.iter().chain(template.files) {
        let path = folder.join(file);
        let contents = blanks.iter().fold((*contents).to_owned(), |text, (blank, value)| text.replace(blank, value));
        fs::create_dir_all(path.parent().unwrap_or(&folder))
            .and_then(|()| fs::write(&path, contents))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    globals.output.print(&Created { folder: folder.display().to_string(), name, source: template.source, next })?;
    Ok(Status::Done)
}

/// A name that cargo and npm accept, that needs no escaping in source code, and that is not the SDK's.
fn package_name(folder: &str) -> String {
    let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_lowercase();
    name.truncate(64);
    match name.as_str() {
        "" | "backstop-policy" => "my-policy".into(),
        _ if name.starts_with(|c: char| c.is_ascii_digit()) => format!("policy-{name}"),
        _ => name,
    }
}

impl fmt::Display for Created {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Created {} in {}. Edit {}, then:", self.name, printable(&self.folder), self.source)?;
        writeln!(f, "  cd {}", shell_word(&self.folder))?;
        self.next.iter().try_for_each(|command| writeln!(f, "  {command}"))
    }
}
