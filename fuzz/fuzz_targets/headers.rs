//! Whatever headers a producer or another tool writes, each broker reads the message and keeps it whole.
//!
//! Each line of the input is `NAME=VALUE`, or `NAME|TYPE=VALUE`. In a value, `~` stands for a line break.
#![no_main]

use backstop_engine::{Attribute, Attributes};

fn header(line: &[u8]) -> Option<(String, Attribute)> {
    let mut sides = line.splitn(2, |byte| *byte == b'=');
    let name = str::from_utf8(sides.next()?).ok()?;
    let value: Vec<_> = sides.next()?.iter().map(|&byte| if byte == b'~' { b'\n' } else { byte }).collect();
    let plain = str::from_utf8(&value).map_or_else(|_| Attribute::binary(&*value), Attribute::text);
    Some(match name.split_once('|') {
        Some((name, data_type)) => (name.into(), Attribute { data_type: data_type.into(), ..plain }),
        None => (name.into(), plain),
    })
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut headers = Attributes::new();
    input.split(|byte| *byte == b'\n').filter_map(header).for_each(|(name, value)| headers.push(name, value));
    backstop_pubsub::fuzz::check_attributes(&headers);
    backstop_rabbitmq::fuzz::check_headers(&headers);
    backstop_kafka::fuzz::check_headers(headers);
});
