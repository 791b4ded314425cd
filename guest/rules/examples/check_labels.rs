//! Scores the stock rules on files of labelled errors, and fails if they miss the bar.
//!
//! `cargo run -p backstop-rules --example check_labels -- [--no-bodies] FILE…`
//!
//! Most parks need evidence from the body. So with `--no-bodies`, only wrong parks can fail a file.

use std::process::ExitCode;

#[path = "../tests/rules/labels.rs"]
mod labels;

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1).peekable();
    let has_bodies = arguments.next_if_eq("--no-bodies").is_none();
    let files: Vec<_> = arguments.collect();
    if files.is_empty() {
        eprintln!("usage: check_labels [--no-bodies] FILE…; docs/policies/stock-rules.md gives the format");
    }
    let mut passed = !files.is_empty();
    for file in files {
        match std::fs::read_to_string(&file).map_err(Into::into).and_then(|json| labels::Score::of(&json)) {
            Ok(score) => {
                println!("{file}\n{score}");
                passed &= if has_bodies { score.meets_the_bar() } else { score.parks_few_wrongly() };
            }
            Err(error) => {
                eprintln!("{file}: {error}");
                passed = false;
            }
        }
    }
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
