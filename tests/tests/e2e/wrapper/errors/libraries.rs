//! What a handler throws.

use backstop_engine::Stage;

use super::*;

#[track_caller]
fn assert_busy(errors: &BTreeMap<String, Failure>, names: &[&str]) {
    for name in names {
        assert_eq!((errors[*name].status, errors[*name].retry_after_ms), (Some(503), Some(120_000)), "{name}");
    }
    assert!((3_000_000..=3_600_000).contains(&errors["date"].retry_after_ms.unwrap()));
    assert_eq!(errors["circle"].causes.len(), 1);
}

#[test]
fn python_libraries_give_their_code_status_wait_and_causes() {
    let shop = Shop::new(Client::Python);
    let busy = ["requests", "httpx", "aiohttp", "botocore", "cause", "context"];
    let others = ["date", "urllib3", "psycopg", "pydantic", "suppressed", "group", "circle"];
    let mut command = shop.wrapped("libraries.handler");
    let errors = shop.errors(command.env("PYTHONPATH", peers().join("errors-python")), &[&busy[..], &others].concat());

    assert_busy(&errors, &busy);
    assert_eq!(errors["requests"].error_type, "HTTPError");
    assert_eq!(errors["requests"].full_type.as_deref(), Some("requests.exceptions.HTTPError"));
    assert!(errors["requests"].stack.contains("in provoke") && !errors["requests"].stack.contains("bootstrap.py"));
    for (name, code) in [("botocore", "Overloaded"), ("urllib3", "ECONNREFUSED"), ("psycopg", "40001")] {
        assert_eq!(errors[name].code.as_deref(), Some(code));
    }
    assert!(errors["pydantic"].message.contains("\nsku\n  Field required"));
    assert_eq!(cause_types(&errors["context"]), ["requests.exceptions.HTTPError"]);
    assert_eq!((errors["suppressed"].causes.len(), errors["suppressed"].status), (0, None));
    assert_eq!(cause_types(&errors["group"]), ["KeyError", "ExceptionGroup", "TimeoutError"]);
}

#[test]
fn node_libraries_give_their_code_status_wait_and_causes() {
    let shop = Shop::new(Client::Node4);
    let busy = ["axios", "got", "sdk", "response", "cause"];
    let others = ["date", "pg", "fetch", "object", "nothing", "circle", "refused"];
    let errors = shop.errors(&mut shop.wrapped("libraries.handler"), &[&busy[..], &others].concat());

    assert_busy(&errors, &busy);
    for (name, code) in [
        ("sdk", "Overloaded"),
        ("pg", "53300"),
        ("fetch", "ECONNRESET"),
        ("object", "Closed"),
        ("refused", "ECONNREFUSED"),
    ] {
        assert_eq!(errors[name].code.as_deref(), Some(code));
    }
    assert_eq!((&*errors["cause"].error_type, errors["cause"].full_type.as_deref()), ("Error", Some("NotShipped")));
    assert_eq!(cause_types(&errors["cause"]), ["AxiosError"]);
    assert_eq!((&*errors["object"].message, &*errors["nothing"].error_type), ("plain", "undefined"));
    let refused = &errors["refused"];
    assert_eq!((&*refused.error_type, refused.causes.len()), ("AggregateError", 2));
    assert!(refused.message.contains("connect ECONNREFUSED 127.0.0.2"), "{refused:?}");
}

#[test]
fn a_rule_finds_an_error_by_its_full_name_while_its_type_stays_bare() {
    let shop = Shop::new(Client::Python);
    assert_whole(&shop.errors(&mut shop.wrapped("shop.handler"), &["bad"]), &["bad"]);
    assert_eq!(shop.scene.dead_letters()[0].rule, "by-full-name");
}

#[test]
fn an_error_given_to_a_callback_arrives_whole() {
    let shop = Shop::new(Client::Node3);
    assert_whole(&shop.errors(&mut shop.wrapped("common.callback"), &["fine", "bad"]), &["bad"]);
}

#[test]
fn errors_arrive_whole_through_a_next_wrapper() {
    for client in Client::ALL {
        let shop = Shop::new(client);
        let mut command = shop.wrapped("shop.handler");
        command.env("BACKSTOP_NEXT_WRAPPER", shop.root.join("next-wrapper"));
        assert_whole(&shop.errors(&mut command, &["fine", "bad"]), &["bad"]);
    }
}

#[test]
fn what_nothing_caught_is_a_crash_with_its_cause() {
    for client in [Client::Node3, Client::Node4] {
        let shop = Shop::new(client);
        let errors = shop.errors(&mut shop.wrapped("shop.handler"), &["rejection", "exception", "bad"]);
        assert_eq!(errors["bad"].stage, Stage::Handle);
        for error in [&errors["rejection"], &errors["exception"]] {
            assert_eq!((error.stage, error.status), (Stage::Crash, Some(503)), "{client:?} {error:?}");
            assert!(error.error_type == "LedgerClosed" || cause_types(error)[0] == "LedgerClosed", "{error:?}");
        }
    }
}

#[test]
fn a_local_run_gets_whole_errors_with_no_runtime_client() {
    for client in [Client::Python, Client::Node4] {
        let shop = Shop::new(client);
        std::fs::write(shop.root.join("input"), "fine\nbad\n").unwrap();
        let run = |line: &str| {
            let mut command = backstop(no_aws());
            command.current_dir(&shop.root).env("BACKSTOP_POLICY_TIMEOUT", "1m");
            succeed(command.args(line.split(' ')))
        };
        run("run orders.db --input input --skip-waits --policy ../policy.wasm --lambda shop.handler");
        let read = |line: &str| serde_json::from_slice::<Value>(&run(line)).unwrap();
        let list = read("--json dlq list orders.db");
        let letter = read(&format!("--json dlq show orders.db {}", list["messages"][0]["id"].as_str().unwrap()));
        let error = serde_json::from_value(letter["context"]["error"].clone()).unwrap_or_else(|_| panic!("{letter}"));
        assert_whole(&[("bad".into(), error)].into(), &["bad"]);
    }
}
