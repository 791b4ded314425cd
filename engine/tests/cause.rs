//! Failures fall together as a person would put them.

use backstop_engine::{Cause, Content, Failure};
use serde_json::{Value, json};

/// What pydantic and zod really say of six bodies. Each line names the version that wrote it.
const VALIDATION_ERRORS: &str = include_str!("samples/validation.jsonl");

fn cause(error_type: &str, message: &str, body: &str) -> Cause {
    Cause::of(&Failure::new(error_type, message).tidied(), &Content::new(body))
}

fn validation_causes(library: &str) -> Vec<String> {
    let samples = VALIDATION_ERRORS.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let samples = samples.filter(|sample| sample["from"].as_str().unwrap().starts_with(library));
    samples
        .map(|sample| {
            let [error_type, message, body] = ["type", "message", "body"].map(|key| sample[key].as_str().unwrap());
            cause(error_type, message, body).error
        })
        .collect()
}

#[test]
fn pydantics_errors_differ_by_field_and_not_by_value() {
    let fields = [
        "items.#.quantity (int_parsing)",
        "items.#.quantity (int_parsing)",
        "customer (missing)",
        "items.#.quantity (greater_than)",
        "# (extra_forbidden)",
        "# (extra_forbidden)",
    ];
    let expected = fields.map(|field| format!("ValidationError: validation error for OrderV2: {field}"));
    assert_eq!(validation_causes("pydantic"), expected);
}

#[test]
fn zods_errors_differ_by_field_and_not_by_value() {
    let fields = [
        "items.#.quantity (invalid_type)",
        "items.#.quantity (invalid_type)",
        "customer (invalid_type)",
        "items.#.quantity (too_small)",
        "(unrecognized_keys)",
        "(unrecognized_keys)",
    ];
    for library in ["zod 3", "zod 4"] {
        assert_eq!(validation_causes(library), fields.map(|field| format!("ZodError: validation error: {field}")));
    }
}

#[test]
fn a_report_that_lost_its_middle_still_names_its_field() {
    let issues: Vec<_> = (0..200).map(|n| json!({"code": "too_small", "path": ["items", n, "quantity"]})).collect();
    let error = cause("ZodError", &format!("{:#}", json!(issues)), "{}").error;
    assert_eq!(error, "ZodError: validation error: items.#.quantity (too_small)");
}

#[test]
fn names_do_not_split_a_cause() {
    for name in ["Ada", "Bo Li", "Mary Jane O'Brien", "José Álvarez", "Smith-Jones", "van der Berg", "李明", "R2D2"]
    {
        let body = json!({ "customer": name, "note": "not for the new customer" }).to_string();
        let error = cause("LookupError", &format!("customer {name} not found"), &body).error;
        assert_eq!(error, "LookupError: customer # not found", "{name}");
    }
    // The handler looked these up, so the body does not have them.
    for name in ["Ada", "Mary Jane O'Brien", "McDonald"] {
        assert_eq!(
            cause("Error", &format!("customer {name} is in arrears"), "7").error,
            "Error: customer # is in arrears"
        );
    }
}

#[test]
fn what_tells_bugs_apart_is_kept_on_one_line() {
    for (message, kept) in [
        ("'price'", "'price'"),
        ("'NoneType' object has no attribute 'unit_price'", "'NoneType' object has no attribute 'unit_price'"),
        ("Cannot read properties of undefined (reading 'sku')", "Cannot read properties of undefined (reading 'sku')"),
        ("OrderV2 is not utf-8 in S3", "OrderV2 is not utf-8 in S3"),
        ("status code 503 after 450 ms", "status code 503 after # ms"),
        ("[Errno 111] Connection refused", "[Errno 111] Connection refused"),
        ("first\n  second\r\n", "first second"),
        ("order o-17 of a.b@example.com is -1.5 € short at 10:42.", "order # of # is # € short at #:#."),
    ] {
        assert_eq!(cause("", message, r#"{"sku": "a", "id": "dead-beef-42"}"#).error, kept);
    }
}

#[test]
fn the_place_is_the_innermost_frame_of_the_users_own_with_no_line_number() {
    let python = "  File \"/var/task/app.py\", line 9, in handler\n    charge(order)\n  \
        File \"/var/task/orders.py\", line 31, in charge\n  File \"/var/task/pydantic/main.py\", line 8, in validate\n";
    let node = "Error: no\n    at parse (/var/task/node_modules/zod/v3/types.cjs:120:22)\n    at Array.map (<anonymous>)\n    \
        at async Orders.charge [as run] (file:///var/task/orders.mjs:3:7)\n    at node:internal/main/run:28:49";
    let java =
        "a.B: no\n\tat java.base/java.util.Objects.check(Objects.java:2)\n\tat com.acme.Orders.charge(Orders.java:3)";
    let dotnet = "at System.Int32.Parse(String s)\nat Acme.Orders.Charge(Order order) in /src/Orders.cs:line 3";
    let ruby = "/var/task/vendor/bundle/json.rb:2:in 'parse'\n/var/task/orders.rb:3:in 'Orders#charge'";
    for (stack, place) in [
        (python, "orders.py:charge"),
        (node, "orders.mjs:Orders.charge"),
        (java, "com.acme.Orders.charge"),
        (dotnet, "Acme.Orders.Charge"),
        (ruby, "orders.rb:Orders#charge"),
        ("at src/orders.rs:3:7", "orders.rs"),
        ("main.charge()\n\t/src/orders.go:3 +0x1d", "orders.go"),
        ("it broke at 10:42", ""),
    ] {
        let failure = Failure { stack: stack.into(), ..Failure::new("Error", "no") };
        assert_eq!(Cause::of(&failure, &Content::new("{}")).place, place);
    }
}

#[test]
fn an_id_is_the_same_in_every_process_and_differs_by_place() {
    let cause = Cause { error: "KeyError: 'price'".into(), place: "orders.py:charge".into() };
    assert_eq!(cause.id().to_string(), "80a05f87");
    assert_ne!(cause.id(), Cause { place: "orders.py:refund".into(), ..cause }.id());
}
