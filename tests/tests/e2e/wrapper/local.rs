//! `backstop run --lambda`.

use std::process::Output;

use backstop_tests::{backstop, no_aws};

use super::*;

fn run(root: &Path, folder: &TempDir, input: &Path, handler: &str) -> Command {
    let mut command = backstop(no_aws());
    command.current_dir(root).env("BROKEN_FLAG", folder.path().join("broken"));
    command.args(["--json", "run", "--skip-waits", "--lambda", handler]).arg(folder.path().join("orders.db"));
    command.arg("--input").arg(input);
    command
}

fn handled_and_parked(output: &Output) -> [u64; 2] {
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    ["handled", "parked"].map(|name| summary[name].as_u64().unwrap_or_else(|| panic!("{summary}")))
}

#[test]
fn the_examples_end_alike_in_each_mode_and_on_each_runtime() {
    let orders = repository().join("examples/orders.jsonl");
    for language in Language::PYTHON_AND_NODE {
        let root = repository().join("examples").join(language.folder());
        let aws_runtime = language.runtime(&peers(), "app.handler");
        for (handler, mode, runtime) in [
            ("app.handler", "record", &[][..]),
            ("batch.handler", "batch", &[]),
            ("app.handler", "record", &aws_runtime),
        ] {
            let folder = TempDir::new().unwrap();
            let output = run(&root, &folder, &orders, handler)
                .envs([("BACKSTOP_MODE", mode), ("BACKSTOP_CONCURRENCY", "2")])
                .arg("--")
                .args(runtime)
                .output();
            assert_eq!(handled_and_parked(&output.unwrap()), [36, 4], "{language:?} {handler}");
        }
    }
}

#[test]
fn a_handler_gets_one_record_to_a_call_unless_a_batch_size_is_named() {
    for (options, expected) in [(&[][..], &[1; 30][..]), (&["--batch-size", "25"], &[25, 5])] {
        let folder = TempDir::new().unwrap();
        let input = folder.path().join("input.jsonl");
        std::fs::write(&input, "{}\n".repeat(30)).unwrap();
        let output = run(&fixtures(), &folder, &input, "unruly.handler")
            .args(["--concurrency", "1"])
            .args(options)
            .output()
            .unwrap();
        let lines =
            output.stderr.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let sizes: Vec<_> = lines.filter_map(|line| Some(line["seen"]["Records"].as_array()?.len())).collect();
        assert_eq!(sizes, expected);
    }
}

#[test]
fn a_handler_that_cannot_be_loaded_stops_the_run_and_loses_nothing() {
    let folder = TempDir::new().unwrap();
    let input = folder.path().join("input.jsonl");
    std::fs::write(&input, "{\"break\":true,\"exit\":1}\n{}\n").unwrap();
    let failure = |handler| {
        let output = run(&fixtures(), &folder, &input, handler).args(["--concurrency", "1"]).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(failure("absent.handler").contains("found neither absent.py nor absent.js"));
    assert!(failure("unruly.py").contains("such as unruly.handler"));
    assert!(failure("unruly.absent").contains("AttributeError"));
    assert!(failure("unruly.handler").contains("the runtime did not start again"));

    let status = backstop(no_aws()).args(["--json", "status"]).arg(folder.path().join("orders.db")).output().unwrap();
    let status: Value = serde_json::from_slice(&status.stdout).unwrap();
    assert_eq!(["visible", "hidden"].map(|name| status[name].as_u64().unwrap()).iter().sum::<u64>(), 2);
}
