//! Reads a rules file and the files that it includes.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::entry::{Entry, MAX_FILE_BYTES, Problem, parse};
use super::error::FileError;

const MAX_FILES: usize = 100;

/// The text of one rules file.
pub(super) struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub(super) fn error(&self, problem: Problem) -> FileError {
        let fault = problem.in_text(&self.text);
        let excerpt = self.text.lines().nth(fault.line - 1).unwrap_or_default().trim().into();
        FileError::Mistake { file: self.path.clone(), fault, excerpt }
    }
}

/// The file and all that it includes, in the order in which their rules are tried.
///
/// A file comes before those that it includes, so one that is included twice comes after both includers.
pub(super) fn gather(path: &Path) -> Result<Vec<Source>, FileError> {
    let mut gatherer = Gatherer::default();
    gatherer.visit(read(path)?)?;
    gatherer.last_first.reverse();
    Ok(gatherer.last_first)
}

#[derive(Default)]
struct Gatherer {
    last_first: Vec<Source>,
    /// The [`identity`] of each file that has been read.
    seen: Vec<PathBuf>,
    /// The files that lead to the one being read, outermost first.
    includers: Vec<PathBuf>,
    bytes: usize,
}

impl Gatherer {
    fn visit(&mut self, source: Source) -> Result<(), FileError> {
        self.seen.push(identity(&source.path));
        self.includers.push(source.path.clone());
        self.bytes += source.text.len();
        for (at, path) in includes(&source).map_err(|problem| source.error(problem))?.into_iter().rev() {
            if let Some(included) = self.open(&path).map_err(|message| source.error(Problem { at, message }))? {
                self.visit(included)?;
            }
        }
        self.includers.pop();
        self.last_first.push(source);
        Ok(())
    }

    /// Reads an included file, unless it has been read already.
    fn open(&self, path: &Path) -> Result<Option<Source>, String> {
        let wanted = identity(path);
        if let Some(start) = self.includers.iter().position(|includer| identity(includer) == wanted) {
            let circle: Vec<_> = self.includers[start..].iter().map(|file| file.display().to_string()).collect();
            let (circle, first) = (circle.join(" includes "), &circle[0]);
            return Err(format!("the includes go in a circle: {circle} includes {first}; remove one of them"));
        }
        if self.seen.contains(&wanted) {
            return Ok(None);
        }
        if self.seen.len() == MAX_FILES {
            return Err(format!("a policy can be built from at most {MAX_FILES} files; join some of them"));
        }
        let source = read(path).map_err(|error| match error {
            FileError::Unreadable { .. } => format!("{error}; `include` takes a file's path, from this file's folder"),
            _ => error.to_string(),
        })?;
        if self.bytes + source.text.len() > MAX_FILE_BYTES {
            return Err(format!("a rules file can be at most {} MiB, with all that it includes", MAX_FILE_BYTES >> 20));
        }
        Ok(Some(source))
    }
}

/// The same for every path to one file.
fn identity(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

/// The paths that a file includes, each with its place in the text.
fn includes(source: &Source) -> Result<Vec<(usize, PathBuf)>, Problem> {
    let file = parse(&source.text)?;
    let Some(include) = Entry::root(&file).get("include") else { return Ok(Vec::new()) };
    let folder = source.path.parent().unwrap_or(Path::new(""));
    include.each(|item| {
        let path = item.text()?.trim().replace('\\', "/");
        if path.contains("://") {
            return Err(item.problem("`include` takes a path, not a URL; download the file first"));
        }
        Ok((item.at(), folder.join(path)))
    })
}

fn read(path: &Path) -> Result<Source, FileError> {
    let unreadable = |reason: io::Error| FileError::Unreadable { file: path.into(), reason };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| FileError::NotText(path.into()))?;
    // Released by mistake, an emptied file would drop every rule.
    if text.trim_start_matches('\u{FEFF}').trim().is_empty() {
        return Err(FileError::Empty(path.into()));
    }
    Ok(Source { path: path.into(), text })
}
