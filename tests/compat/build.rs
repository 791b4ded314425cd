//! Makes a doctest of each Rust example in the README, in every page of docs/ and in the first release's manual.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const DOCS: &str = "../../docs";
const OTHER_PAGES: [&str; 2] = ["../../README.md", "manual/examples.md"];
/// What an example may take for granted. Its own items and imports come ahead of these.
const SURROUNDINGS: &str = include_str!("src/surroundings.rs.in");

fn main() -> io::Result<()> {
    for source in [DOCS].iter().chain(&OTHER_PAGES) {
        println!("cargo::rerun-if-changed={source}");
    }
    let mut pages = OTHER_PAGES.map(PathBuf::from).to_vec();
    find_pages(DOCS.as_ref(), &mut pages)?;

    let mut modules = String::new();
    for page in pages {
        let name = page.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_lowercase();
        for (line, example) in examples(&fs::read_to_string(&page)?) {
            let doctest = format!("```no_run\n{}```", SURROUNDINGS.replace("EXAMPLE", &example));
            _ = writeln!(modules, "#[doc = {doctest:?}] mod {}_line_{line} {{}}", name.trim_start_matches('_'));
        }
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("examples.rs"), modules)
}

fn find_pages(folder: &Path, pages: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find_pages(&path, pages)?;
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    Ok(())
}

/// Each Rust block, with the number of the line that opens it.
fn examples(page: &str) -> Vec<(usize, String)> {
    let mut lines = (1..).zip(page.lines().map(str::trim));
    let mut examples = Vec::new();
    while let Some((number, _)) = lines.find(|(_, line)| line.starts_with("```rust")) {
        let code = lines.by_ref().map(|(_, line)| line).take_while(|line| *line != "```");
        // A doctest would leave out a function that is marked as a test.
        let code = code.filter(|line| !["#[test]", "#[tokio::test]"].contains(line));
        examples.push((number, code.collect::<Vec<_>>().join("\n")));
    }
    examples
}
