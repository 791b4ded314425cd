//! What Powertools and middy catch.

use super::*;

/// Checks that one call with the whole batch is enough to park each bad record with its own error.
#[track_caller]
fn assert_one_call_explains(shop: &Shop, handler: &str) {
    let function = Function::start(shop.wrapped(handler).env_remove("BACKSTOP_MODE"));
    shop.scene.send(["bad 1", "fine", "bad 2"]);
    let outcome = shop.scene.deliver(&function);
    assert_eq!(lines_with(&outcome, "called").len(), 1, "{:?} {handler}", shop.client);
    assert_whole(&shop.parked(), &["bad 1", "bad 2"]);
}

#[test]
fn powertools_gives_each_listed_record_its_own_error() {
    for client in Client::ALL {
        assert_one_call_explains(&Shop::new(client), "shop.powertools");
    }
    for client in [Client::Node3, Client::Node4] {
        assert_one_call_explains(&Shop::new(client), "common.powertools");
    }
}

#[test]
fn powertools_gives_each_record_its_own_error_when_all_fail() {
    for client in Client::ALL {
        let shop = Shop::new(client);
        let errors = shop.errors(shop.wrapped("shop.powertools").env_remove("BACKSTOP_MODE"), &["bad 1", "bad 2"]);
        assert_whole(&errors, &["bad 1", "bad 2"]);
    }
}

#[test]
fn middy_gives_each_listed_record_its_own_error() {
    assert_one_call_explains(&Shop::new(Client::Node4), "shop.middy");
}

#[test]
fn a_throw_for_which_middy_lists_every_record_is_pinned_on_none() {
    let shop = Shop::new(Client::Node4);
    let function = Function::start(shop.wrapped("shop.middyLoop").env_remove("BACKSTOP_MODE"));
    shop.scene.send(["bad", "fine"]);
    shop.scene.deliver(&function);
    assert!(shop.parked().get("fine").is_none_or(|error| error.error_type != "LedgerClosed"));

    let alone = Shop::new(Client::Node4);
    assert_whole(&alone.errors(&mut alone.wrapped("shop.middyLoop"), &["bad"]), &["bad"]);
}

#[test]
fn a_bundle_explains_its_records_minified_or_not() {
    const REQUIRE: &str = "--banner:js=import{createRequire}from'module';const require=createRequire(import.meta.url);";
    for (client, options) in [
        (Client::Node3, &["--outfile=bundle.js"][..]),
        (Client::Node3, &["--outfile=bundle.js", "--minify"]),
        (Client::Node4, &["--outfile=bundle.js", "--minify"]),
        (Client::Node4, &["--outfile=bundle.mjs", "--minify", "--format=esm", REQUIRE]),
    ] {
        for handler in ["bundle.powertools", "bundle.middy"] {
            let shop = Shop::new(client);
            let mut esbuild = Command::new(peers().join("node22/bin/node"));
            esbuild.current_dir(&shop.root).arg("node_modules/esbuild/bin/esbuild");
            succeed(esbuild.args(["shop.mjs", "--bundle", "--platform=node"]).args(options));
            assert_one_call_explains(&shop, handler);
        }
    }
}
