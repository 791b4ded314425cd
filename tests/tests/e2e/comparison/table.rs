//! The tables in docs/understand/comparison.md.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use backstop_tests::repository;
use regex_lite::Regex;

use super::handlers::COMPARED;
use super::score::Comparison;
use super::traffic::Traffic;

const BEGIN: &str = "<!-- Written by the test: begin -->\n";
const END: &str = "<!-- Written by the test: end -->\n";
/// In the order of `Score::harms`.
const MEASURES: [&str; 3] = ["Messages or outputs lost", "Finished work repeated", "Healthy messages dead-lettered"];
/// How far one of Backstop's figures may be from the doc's, since its jitter changes which messages share a batch.
const LEEWAY: usize = 10;

fn doc() -> PathBuf {
    repository().join("docs/understand/comparison.md")
}

/// A table for each measure, whose entries add up the standard and the FIFO queue.
fn render(comparisons: &[Comparison]) -> String {
    let kinds = Traffic::compared();
    let mut text = String::new();
    for (measure, title) in MEASURES.iter().enumerate() {
        writeln!(text, "\n### {title}\n").unwrap();
        if comparisons.iter().all(|each| each.plain.harms()[measure] + each.wrapped.harms()[measure] == 0) {
            writeln!(text, "None in any cell, with Backstop or without.").unwrap();
            continue;
        }
        writeln!(text, "| Handler | {} |", kinds.each_ref().map(|kind| kind.title).join(" | ")).unwrap();
        writeln!(text, "|---|{}", "--:|".repeat(kinds.len())).unwrap();
        for handler in COMPARED {
            let entries = kinds.each_ref().map(|kind| {
                let belongs = |each: &&Comparison| each.cell.handler == handler && each.cell.traffic.name == kind.name;
                entry(&Vec::from_iter(comparisons.iter().filter(belongs)), measure)
            });
            writeln!(text, "| {} | {} |", handler.title, entries.join(" | ")).unwrap();
        }
    }
    text + "\n"
}

/// Plain → Backstop (Backstop with AWS out of reach).
fn entry(comparisons: &[&Comparison], measure: usize) -> String {
    let on_route = |reachable| comparisons.iter().filter(move |each| each.cell.reachable == reachable);
    let wrapped = |reachable| on_route(reachable).map(|each| each.wrapped.harms()[measure]).sum::<usize>();
    let plain: usize = on_route(true).map(|each| each.plain.harms()[measure]).sum();
    format!("{plain} → **{}** ({})", wrapped(true), wrapped(false))
}

/// The doc's text before its tables, the tables, and the text after them.
fn read_doc() -> [String; 3] {
    let text = fs::read_to_string(doc()).unwrap();
    let (before, rest) = text.split_once(BEGIN).unwrap();
    let (tables, after) = rest.split_once(END).unwrap();
    [before, tables, after].map(Into::into)
}

pub(super) fn write_doc(comparisons: &[Comparison]) {
    let [before, _, after] = read_doc();
    fs::write(doc(), [&before, BEGIN, &render(comparisons), END, &after].concat()).unwrap();
}

pub(super) fn assert_doc_is_current(comparisons: &[Comparison]) {
    let ([_, shown, _], measured) = (read_doc(), render(comparisons));
    assert!(
        agree(&shown, &measured),
        "docs/understand/comparison.md is stale: run this with COMPARE_WRITE=1. Now:\n{measured}"
    );
}

/// Whether two sets of tables are the same, but for the leeway in Backstop's figures.
fn agree(shown: &str, measured: &str) -> bool {
    let ours = Regex::new(r"\*\*(\d+)\*\* \((\d+)\)").unwrap();
    let figures = |tables| -> Vec<usize> {
        ours.captures_iter(tables).flat_map(|found| found.extract::<2>().1).map(|n| n.parse().unwrap()).collect()
    };
    let close = figures(shown).into_iter().zip(figures(measured)).all(|(one, other)| one.abs_diff(other) <= LEEWAY);
    close && ours.replace_all(shown, "") == ours.replace_all(measured, "")
}

#[test]
fn only_small_changes_in_backstops_figures_leave_the_doc_current() {
    let shown = "| middy | 40 → **3** (40) |";
    assert!(agree(shown, "| middy | 40 → **5** (38) |"));
    for stale in ["| middy | 41 → **3** (40) |", "| middy | 40 → **30** (40) |", "| other | 40 → **3** (40) |"] {
        assert!(!agree(shown, stale), "{stale}");
    }
}
