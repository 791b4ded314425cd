//! A queue's URL is refused, or names the same queue when it is shown. Its password is never shown.
#![no_main]

use backstop_queue::printable_name;

const PASSWORD: &str = "z9hunter2q";

fn check_round_trip<A: std::str::FromStr + ToString>(url: &str) {
    let Ok(address) = url.parse::<A>() else { return };
    let shown = address.to_string();
    assert_eq!(shown.parse::<A>().ok().map(|again| again.to_string()), Some(shown));
}

libfuzzer_sys::fuzz_target!(|url: &str| {
    // Parsing reads the files that these options name, and their names may be escaped.
    let names_a_file = |(option, _): (std::borrow::Cow<'_, str>, _)| {
        ["config", "file"].iter().any(|word| option.replace(char::is_whitespace, "").to_lowercase().contains(word))
    };
    if url.contains(PASSWORD) || form_urlencoded::parse(url.replace('?', "&").as_bytes()).any(names_a_file) {
        return;
    }
    printable_name(url);
    backstop_pubsub::fuzz::check_name(url);
    check_round_trip::<backstop_kafka::Address>(url);
    check_round_trip::<backstop_rabbitmq::Address>(url);

    // Here the input is the unescaped end of a password.
    let with_login = format!("amqp://app:{PASSWORD}{url}@mq:5672/?queue=orders");
    let parsed = with_login.parse::<backstop_rabbitmq::Address>();
    assert!(!format!("{} {parsed:?}", printable_name(&with_login)).contains(PASSWORD));
});
