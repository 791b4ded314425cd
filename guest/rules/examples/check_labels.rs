//! Scores the stock rules on files of labelled errors, and fails if they miss the bar.
//!
//! `cargo run -p backstop-rules --example check_labels -- FILE…`

use std::process::ExitCode;

#[path = "../tests/rules/labels.rs"]
mod labels;

fn main() -> ExitCode {
    let files: Vec<_> = std::env::args().skip(1).collect();
    if files.is_empty() {
        eprintln!("usage: check_labels FILE…; docs/rules.md gives the format");
    }
    let mut passed = !files.is_empty();
    for file in files {
        match std::fs::read_to_string(&file).map_err(Into::into).and_then(|json| labels::Score::of(&json)) {
            Ok(score) => {
                println!("{file}\n{score}");
                passed &= score.meets_the_bar();
            }
            Err(error) => {
                eprintln!("{file}: {error}");
                passed = false;
            }
        }
    }
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
