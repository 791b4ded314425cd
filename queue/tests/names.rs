//! Names are dispatched by their schemes, and never give a password away.

use backstop_aws::Aws;
use backstop_queue::{OpenError, Queue, printable_name};

#[test]
fn passwords_are_masked_however_they_are_written() {
    for password in ["hunter2", "hun@ter2", "hun/ter2", "12/hun#ter2", "hun?ter2", "hun:ter2", "hun://ter2", "hun?pass"]
    {
        let name = printable_name(&format!("amqps://shop:{password}@mq:5671/live?queue=orders"));
        assert_eq!(name, "amqps://shop:***@mq:5671/live?queue=orders");
    }
    assert_eq!(printable_name("shop:hunter2@mq/live"), "shop:***@mq/live");
    assert_eq!(
        printable_name("kafka://mq:9092/orders?group=a&SASL.Password=hunter2"),
        "kafka://mq:9092/orders?group=a&SASL.Password=***"
    );
    // Either side of the `@` may be the password.
    assert_eq!(printable_name("amqp://shop:hun?token=ter2@mq"), "amqp://shop:***@");
    assert_eq!(printable_name("kafka://mq:9092/orders?password=hun@ter2"), "kafka://mq:***@");
}

#[test]
fn names_with_no_secret_stay_whole() {
    for name in ["orders", "arn:aws:sqs:eu-west-1:1:orders", "a:b@c.db#x", "amqp://shop@mq:1/?queue=passes"] {
        assert_eq!(printable_name(name), name);
    }
}

#[tokio::test]
async fn a_mistyped_url_is_refused_without_its_password() {
    for name in ["ampq://shop:hunter2@127.0.0.1/?queue=q", "redis://127.0.0.1/0"] {
        let Err(error @ OpenError::UnknownScheme(_)) = Queue::open(name, &Aws::default()).await else {
            panic!("{name} was not refused")
        };
        assert!(error.to_string().contains("kafka://HOST") && !error.to_string().contains("hunter2"), "{error}");
    }
}
