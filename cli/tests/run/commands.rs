//! What a command is told of its message.

use serde_json::Value;

use crate::rig::Folder;

#[test]
fn attributes_too_long_for_a_variable_come_in_a_file() {
    let folder = Folder::with_input("1\n");
    let long = "x".repeat(110 << 10);
    let mut trial = folder.trial(&format!("--attribute a={long} --attribute b={long} -- sh -c"));
    trial.arg(r#"file=${BACKSTOP_ATTRIBUTES#@}; cat "$file" > seen; printf %s "$file" > name"#);
    assert_eq!(folder.start(&mut trial).summary()["handled"], 1);
    assert_eq!(serde_json::from_str::<Value>(&folder.read("seen")).unwrap()["b"]["text"], long);
    assert!(!std::fs::exists(folder.read("name")).unwrap());
}
