//! Tells a topic from an earlier one of the same name. rdkafka has no safe way to ask.

use std::ffi::CString;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as native;
use rdkafka::client::Client;
use rdkafka::error::IsError;

/// None if the cluster does not answer. Before Kafka 2.8, every topic's id is zero.
pub(crate) fn topic_id(client: &Client<impl ClientContext>, topic: &str, limit: Duration) -> Option<String> {
    let name = CString::new(topic).ok()?;
    // SAFETY: the client is alive. Each object is destroyed once, after its last use, and the request
    // keeps its own copy of the names and its own hold on the queue.
    unsafe {
        let names = native::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        let queue = native::rd_kafka_queue_new(client.native_ptr());
        native::rd_kafka_DescribeTopics(client.native_ptr(), names, std::ptr::null(), queue);
        let answer = native::rd_kafka_queue_poll(queue, limit.as_millis().try_into().unwrap_or(i32::MAX));
        let id = id_in(answer);
        native::rd_kafka_event_destroy(answer);
        native::rd_kafka_queue_destroy(queue);
        native::rd_kafka_TopicCollection_destroy(names);
        id
    }
}

/// # Safety
///
/// `answer` is null or a living event.
unsafe fn id_in(answer: *mut native::rd_kafka_event_t) -> Option<String> {
    // SAFETY: the event owns all that is read here. Its accessor gives null for a null or another kind of event.
    unsafe {
        let result = native::rd_kafka_event_DescribeTopics_result(answer);
        if result.is_null() || native::rd_kafka_event_error(answer).is_error() {
            return None;
        }
        let mut count = 0;
        let topics = native::rd_kafka_DescribeTopics_result_topics(result, &raw mut count);
        if count == 0 || !native::rd_kafka_TopicDescription_error(*topics).is_null() {
            return None;
        }
        let id = native::rd_kafka_TopicDescription_topic_id(*topics);
        let (high, low) =
            (native::rd_kafka_Uuid_most_significant_bits(id), native::rd_kafka_Uuid_least_significant_bits(id));
        Some(format!("{high:016x}{low:016x}"))
    }
}
