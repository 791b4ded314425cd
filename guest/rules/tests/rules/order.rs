use backstop_policy::testing::Case;
use backstop_rules::{LoadError, Rules};

use crate::{error, rules, verdict};

/// Each random rule set is also judged by reading it from the top, with no index.
#[test]
fn the_first_matching_rule_wins_whatever_the_index_does() {
    const KEYS: [&str; 5] = ["error-type", "queue", "group", "attribute.a", "body.b"];
    let mut random = fastrand::Rng::with_seed(7);
    let mut matched = 0;
    for count in [1, 5, 63, 64, 65, 200] {
        let mut text = String::new();
        let mut wanted = Vec::new();
        for number in 0..count {
            text += &format!("[[rule]]\nname = 'r{number}'\nclass = 'permanent'\n");
            let required = random.usize(..KEYS.len());
            let values: Vec<Option<[u8; 2]>> = (0..KEYS.len())
                .map(|key| (key == required || random.bool()).then(|| [random.u8(..8), random.u8(..8)]))
                .collect();
            for (key, [a, b]) in KEYS.iter().zip(&values).filter_map(|(key, values)| Some((key, (*values)?))) {
                text += &format!("{key} = ['v{a}', '{}{b}']\n", if random.u8(..5) == 0 { "?" } else { "v" });
            }
            wanted.push(values);
        }
        let rules = rules(&text);
        for _ in 0..300 {
            let given = KEYS.map(|_| random.u8(..8));
            let [error_type, queue, group, a, b] = given.map(|value| format!("v{value}"));
            let mut case = Case::new(&error_type, "").attribute("a", &a).body(format!(r#"{{"b": "{b}"}}"#));
            (case.message.source, case.message.group) = (queue, Some(group));
            let first =
                wanted.iter().position(|rule| rule.iter().zip(given).all(|(v, g)| v.is_none_or(|v| v.contains(&g))));
            matched += usize::from(first.is_some());
            assert_eq!(
                verdict(&rules, &case).rule,
                first.map_or("stock/unknown".into(), |number| format!("r{number}"))
            );
        }
    }
    assert!(matched > 500);
}

#[test]
fn own_rules_come_before_stock_ones() {
    let rules = rules("name = 'shop'\nversion = 3\n[[rule]]\nname = 'mine'\nstatus = 503\naction = 'park'");
    assert_eq!(verdict(&rules, &error("timed out").status(503)).rule, "mine");
    assert_eq!(verdict(&rules, &error("timed out")).rule, "stock/timeout");

    let info = rules.describe();
    assert_eq!((&*info.name, &*info.version, &*info.rules[0]), ("shop", "3", "mine"));
    assert!(info.rules[1..].iter().all(|name| name.starts_with("stock/")));
}

#[test]
fn a_version_1_sample_loads() {
    let sample = [
        &b"backstop-rules\0\x01\x01n\x01v"[..],
        // One rule, `r`: column 0, no tests, permanent, park, a sign of an outage.
        b"\x01\x08\x01r\x01\x00\x00\x02\x01\x01",
        // One column, of error types, for rule 0; then an index with the type `X`.
        b"\x01\x0d\x01\x00\x01",
        b"\x08\x00\x00\xfa\x2c\xf0\x05\x64\x1b",
        // No redrive rules.
        b"\x00\x00\x00",
    ]
    .concat();
    let rules = Rules::load(&sample).unwrap();
    assert_eq!(verdict(&rules, &Case::new("X", "")), backstop_policy::Verdict::park("r"));
    let Case { failure, message, history } = Case::new("Y", "");
    assert_eq!(rules.classify(&failure, &message, &history), None);
}

#[test]
fn other_bytes_are_refused() {
    let compiled = backstop_rules::compile("").unwrap();
    assert_eq!(Rules::load(&compiled[..compiled.len() / 2]).err(), Some(LoadError::Damaged));
    assert_eq!(Rules::load(b"[[rule]]").err(), Some(LoadError::Damaged));
    assert_eq!(Rules::load(b"backstop-rules\0\x03").err(), Some(LoadError::Version(3)));
}
