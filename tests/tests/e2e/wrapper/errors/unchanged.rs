//! What the hook must leave alone.

use backstop_tests::Reply;

use super::*;

/// Checks that the replies to a success and to failures are byte for byte those of the client with no wrapper.
#[track_caller]
fn assert_same_replies(shop: &Shop, variables: &[(&str, &str)]) {
    let replies = |mut command: Command| {
        let function = Function::start(command.envs(variables.iter().copied()));
        ["fine", "bad", "missing"].map(|body| function.invoke(format!(r#"{{"body":"{body}"}}"#), TIMEOUT).reply)
    };
    let plain = replies(shop.command(None, "shop.direct"));
    assert!(matches!(plain, [Reply::Response(_), Reply::Error(_), _]), "{plain:?}");
    assert_eq!(replies(shop.wrapped("shop.direct")), plain, "{:?}", shop.client);
}

#[test]
fn replies_stack_traces_and_child_processes_show_no_sign_of_the_hook() {
    for client in Client::ALL {
        assert_same_replies(&Shop::new(client), &[]);
    }
}

#[test]
fn a_users_own_start_up_code_and_options_still_apply() {
    assert_same_replies(&Shop::new(Client::Node4), &[("NODE_OPTIONS", "--stack-trace-limit=3")]);

    let shop = Shop::new(Client::Python);
    let site = shop.root.join("site");
    assert_same_replies(&shop, &[("PYTHONPATH", site.to_str().unwrap())]);
    assert_whole(&shop.errors(shop.wrapped("shop.handler").env("PYTHONPATH", site), &["bad"]), &["bad"]);
}

#[test]
fn managed_python_still_finds_its_layers() {
    let shop = Shop::new(Client::Python);
    let mut wrapper = command(binary("backstop-wrap"), shop.scene.front.endpoint());
    wrapper.arg(peers().join("venv/bin/python")).arg(shop.root.join("managed.py"));
    let function = Function::start(wrapper.env("_HANDLER", "shop.direct").env_remove("PYTHONPATH"));
    assert_eq!(function.invoke(r#"{"body":"fine"}"#, TIMEOUT).response()["path"][0], "/opt/python");
}

#[test]
fn with_no_hook_the_handler_runs_and_its_error_has_a_type_and_a_text() {
    for (client, name, value) in
        [(Client::Python, "TMPDIR", "/absent/folder"), (Client::Node4, "BACKSTOP_ERROR_HOOK", "off")]
    {
        let shop = Shop::new(client);
        let errors = shop.errors(shop.wrapped("shop.handler").env(name, value), &["fine", "bad"]);
        assert_eq!((errors.len(), &*errors["bad"].error_type, errors["bad"].status), (1, "LedgerClosed", None));
    }
}

#[test]
fn a_handler_may_empty_the_temporary_folder() {
    for client in [Client::Python, Client::Node4] {
        let shop = Shop::new(client);
        let temporary = TempDir::new().unwrap();
        let errors = shop.errors(shop.wrapped("shop.handler").env("TMPDIR", temporary.path()), &["tidy", "bad"]);
        assert_whole(&errors, &["bad"]);
    }
}
