//! The stand-ins themselves, against the real SDK.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::{MessageAttributeValue, MessageSystemAttributeName, SendMessageBatchRequestEntry};
use backstop_tests::{Front, Function, Mapping, Ministack, NoRoute, Reply, command, eventually, no_aws, repository};

fn echo_runtime() -> PathBuf {
    repository().join("tests/fixtures/echo_runtime.py")
}

#[tokio::test]
async fn the_front_speaks_sqs_and_lambda_to_the_sdk() -> Result<()> {
    let front = Front::default();
    let (queue, dlq) = front.sqs().create_with_dlq("orders", 3);
    let client = aws_sdk_sqs::Client::new(&front.config());
    let url = client.get_queue_url().queue_name("orders").send().await?.queue_url.unwrap();

    let binary = MessageAttributeValue::builder().data_type("Binary").binary_value(vec![0, 255].into()).build()?;
    let entry = |id, body| SendMessageBatchRequestEntry::builder().id(id).message_body(body);
    let entries = vec![entry("a", "hello").message_attributes("b", binary.clone()).build()?, entry("b", "\0").build()?];
    let sent = client.send_message_batch().queue_url(&url).set_entries(Some(entries)).send().await?;
    assert_eq!((sent.successful()[0].id(), sent.failed()[0].code()), ("a", "InvalidParameterValue"));

    let receive = client.receive_message().queue_url(&url).message_attribute_names("All");
    let received = receive.message_system_attribute_names(MessageSystemAttributeName::All).send().await?;
    let message = &received.messages()[0];
    assert_eq!(message.message_attributes().unwrap()["b"], binary);
    assert_eq!(message.attributes().unwrap()[&MessageSystemAttributeName::ApproximateReceiveCount], "1");

    let delete = client.delete_message().queue_url(&url).receipt_handle(message.receipt_handle().unwrap());
    front.deny("sqs:DeleteMessage");
    assert_eq!(delete.clone().send().await.unwrap_err().code(), Some("AccessDenied"));
    front.allow("sqs:DeleteMessage");
    delete.send().await?;
    assert_eq!(front.sqs().depth(&queue).total(), 0);

    let sources = client.list_dead_letter_source_queues().queue_url(front.url(&dlq)).send().await?;
    assert_eq!(sources.queue_urls(), [url]);
    let absent = client.get_queue_url().queue_name("absent").send().await.unwrap_err();
    assert!(absent.into_service_error().is_queue_does_not_exist());

    front.map(Mapping::new(&dlq));
    front.map(Mapping::new(&queue));
    let list = aws_sdk_lambda::Client::new(&front.config()).list_event_source_mappings();
    let listed = list.function_name(Function::NAME).event_source_arn(&queue).send().await?;
    assert_eq!(listed.event_source_mappings().len(), 1);
    assert_eq!(front.actions()[..2], ["sqs:GetQueueUrl", "sqs:SendMessage"]);
    Ok(())
}

#[tokio::test]
async fn the_control_plane_has_one_rate_for_all_callers() {
    let front = Front::default();
    let once = front.config().into_builder().retry_config(aws_config::retry::RetryConfig::disabled()).build();
    let ask = async || aws_sdk_lambda::Client::new(&once).list_event_source_mappings().send().await;

    front.limit_control_plane(0);
    assert!(ask().await.unwrap_err().into_service_error().is_too_many_requests_exception());
    front.limit_control_plane(1);
    ask().await.unwrap();
    eventually("a second caller is throttled", async || ask().await.is_err()).await;
    front.sqs().skip(Duration::from_secs(1));
    ask().await.unwrap();
    assert!(front.control_plane_requests() >= 4);
}

#[test]
fn with_no_route_a_connection_is_refused_or_never_answered() {
    for (route, kind) in [(NoRoute::refused(), ErrorKind::ConnectionRefused), (NoRoute::dropped(), ErrorKind::TimedOut)]
    {
        let address = route.endpoint().trim_start_matches("http://").parse().unwrap();
        assert_eq!(TcpStream::connect_timeout(&address, Duration::from_millis(1500)).unwrap_err().kind(), kind);
    }
}

#[test]
fn the_runtime_api_tells_each_ending_apart() {
    let start = || Function::start(&mut command(echo_runtime(), no_aws()));
    let (function, long) = (start(), Duration::from_secs(60));
    assert_eq!(function.invoke("[1]", long).response()[0], 1);
    let failed = function.invoke(r#""fail""#, long);
    assert_eq!((failed.error(), failed.logs.trim()), ("fail".into(), r#""fail""#));
    assert!(matches!(function.invoke(r#""exit""#, long).reply, Reply::Exited(status) if status.code() == Some(3)));
    assert_eq!(start().invoke(r#""sleep""#, Duration::from_millis(50)).reply, Reply::TimedOut);
}

#[tokio::test]
async fn ministack_runs_a_zipped_function_behind_a_mapping() -> Result<()> {
    let stack = Ministack::start();
    let queues = stack.create_queues("orders", 3, 60).await?;
    aws_sdk_sqs::Client::new(&stack.config()).send_message().queue_url(&queues.url).message_body("x").send().await?;
    assert_eq!(stack.depth(&queues.url).await?, 1);
    stack.create_function("echo", &echo_runtime(), &[]).await?;
    stack.create_mapping("echo", &queues.arn, true).await?;
    eventually("the queue is empty", async || stack.depth(&queues.url).await.unwrap() == 0).await;
    assert_eq!(stack.depth(&queues.dlq_url).await?, 0);
    Ok(())
}
