//! What the clients for Java and Go report, with no hook.

use backstop_engine::Stage;

use super::*;

const NORTH: &str = r#"{"warehouse":"north","lines":[]}"#;

fn errors_of_example(language: Language, bodies: &[&str]) -> BTreeMap<String, Failure> {
    let shop = Shop::new(Client::Python);
    let (root, handler) = language.example(&peers());
    shop.errors(shop.configure(&mut shop.scene.wrapped(language, &root, handler)), bodies)
}

#[test]
fn a_java_exception_that_wraps_another_has_it_as_its_cause() {
    let error = &errors_of_example(Language::Java, &[NORTH])[NORTH];
    assert_eq!(error.error_type, "java.io.UncheckedIOException");
    assert_eq!(cause_types(error), ["java.net.ConnectException"]);
    assert!(error.stack.contains("example.App.ship"), "{error:?}");
}

#[test]
fn a_go_error_has_its_causes_in_its_text() {
    let error = &errors_of_example(Language::Go, &[NORTH])[NORTH];
    assert_eq!((&*error.error_type, error.stage), ("wrapError", Stage::Handle));
    assert!(error.message.ends_with(": connection refused"), "{error:?}");
}
