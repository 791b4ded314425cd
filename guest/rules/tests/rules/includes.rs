use std::fs;

use backstop_rules::{FileError, Rules, compile, compile_file};

use crate::{error, verdict, waits};

/// Compiles the first of these files. A fault is given without the folder that they are in.
fn build(files: &[(&str, &str)]) -> Result<Rules<'static>, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let without_folder = |error: FileError| error.to_string().replace(&format!("{}/", folder.path().display()), "");
    let compiled = compile_file(&folder.path().join(files[0].0)).map_err(without_folder)?;
    Ok(Rules::load(compiled.leak()).unwrap())
}

#[track_caller]
fn refused(files: &[(&str, &str)], fault: &str) {
    let error = build(files).err().expect(fault);
    assert!(error.starts_with(fault), "{error}");
}

fn rule(name: &str) -> String {
    format!("[[rule]]\nname = '{name}'\nerror-contains = ['any', '{name}']\nclass = 'unknown'\n")
}

#[test]
fn a_file_outranks_what_it_includes_and_a_shared_file_counts_once() {
    let tiers = |class, wait| format!("[defaults.{class}]\ntiers = '{wait}'\n");
    let rules = build(&[
        ("team/shop.toml", &format!("include = ['../all/a.toml', '../all/b.toml']\n{}", rule("own"))),
        ("all/a.toml", &format!("name = 'a'\ninclude = 'base/c.toml'\n{}", rule("first"))),
        ("all/b.toml", &format!("include = './base/../base/c.toml'\n{}{}", rule("second"), tiers("unknown", "2s"))),
        ("all/base/c.toml", &[rule("base"), tiers("unknown", "3s"), tiers("transient", "4s")].concat()),
    ])
    .unwrap();
    let info = rules.describe();
    assert_eq!(info.name, "shop");
    assert_eq!(info.rules[..5], ["own", "first", "second", "base", "stock/stated-permanent"]);
    assert_eq!(verdict(&rules, &error("any")).rule, "own");
    assert_eq!((waits(&rules, error("base")), waits(&rules, error("timed out"))), (vec![2], vec![4]));
}

#[test]
fn files_as_windows_saves_them_are_included() {
    let shared = format!("\u{FEFF}\r\n{}", rule("shared").replace('\n', "\r\n"));
    let rules = build(&[("a.toml", "\u{FEFF}include = ' all\\b.toml '\r\n"), ("all/b.toml", &shared)]).unwrap();
    assert_eq!(verdict(&rules, &error("any")).rule, "shared");
}

#[test]
fn a_fault_names_its_file_its_line_and_its_cure() {
    let a = ("a.toml", "\ninclude = 'b.toml'");
    refused(&[a], "a.toml, line 2: cannot read b.toml: No such file");
    refused(&[a, ("b.toml", " \n")], "a.toml, line 2: b.toml is empty");
    refused(&[a, ("b.toml", "n\0a\0")], "a.toml, line 2: b.toml is not UTF-8");
    refused(&[a, ("b.toml", "\n\n[[rules]]")], "b.toml, line 3: unknown key `rules`");
    refused(&[a, ("b.toml", "[[rule]]\nname = 'x'\nstatus = 9")], "b.toml, line 3: `status` must be");
    refused(
        &[a, ("b.toml", "include = 'a.toml'")],
        "b.toml, line 1: the includes go in a circle: a.toml includes b.toml includes a.toml",
    );
    refused(
        &[("a.toml", &format!("{}\n{}", a.1, rule("x"))), ("b.toml", &rule("x"))],
        "b.toml, line 2: line 4 of a.toml already has a rule named `x`",
    );
    refused(
        &[("a.toml", "include = 'b.toml'\n[[rule]]\nname = 'all'\nclass = 'unknown'"), ("b.toml", &rule("x"))],
        "b.toml, line 1: no message can reach this rule: `all`",
    );
    refused(
        &[("a.toml", &format!("{}include = 'b.toml'", rule("x")))],
        "a.toml, line 5: unknown key `include` in [[rule]]; move it to the top",
    );
    refused(&[("a.toml", "include = 's3://all/b.toml'")], "a.toml, line 1: `include` takes a path, not a URL");
    assert!(compile(a.1).unwrap_err().message.contains("only a file can include"));
}

#[test]
fn the_limits_hold_for_all_the_files_together() {
    let half = "#".repeat(3 << 20);
    refused(
        &[("a.toml", &format!("include = 'b.toml'\n{half}")), ("b.toml", &half)],
        "a.toml, line 1: a rules file can be at most 4 MiB, with all",
    );
    let chain: Vec<_> = (0..101).map(|n| (format!("{n}.toml"), format!("include = '{}.toml'", n + 1))).collect();
    let chain: Vec<_> = chain.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    refused(&chain, "99.toml, line 1: a policy can be built from at most 100 files");
}
