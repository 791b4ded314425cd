//! A policy in an S3 that hangs, fails or sends too much.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use backstop_aws::Aws;
use backstop_engine::Policies;
use backstop_host::{LivePolicy, LoadError, Settings, Source};
use backstop_tests::{aws_config, eventually};
use parking_lot::Mutex;

use crate::support::{Hands, ask, at, ledger, rule_in_force};

const FAR_REGION: &str = "eu-west-1";

#[derive(Clone)]
enum Answer {
    Object(&'static str, Vec<u8>),
    Status(u16),
    Hang,
    HalfOf(Vec<u8>),
    Gigabyte,
    /// The object, but only for a request that is signed for [`FAR_REGION`].
    Far(Vec<u8>),
}

/// Serves one object, and keeps the status of each reply: 0 for none.
#[derive(Clone)]
struct Bucket {
    endpoint: String,
    answer: Arc<Mutex<Answer>>,
    replies: Arc<Mutex<Vec<u16>>>,
}

impl Bucket {
    fn start(answer: Answer) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let bucket = Self { endpoint, answer: Arc::new(answer.into()), replies: Arc::default() };
        let server = bucket.clone();
        std::thread::spawn(move || {
            let hung = listener.incoming().filter_map(|stream| server.reply(stream.ok()?));
            hung.collect::<Vec<_>>()
        });
        bucket
    }

    /// Gives the stream back if it is to stay open.
    fn reply(&self, mut stream: TcpStream) -> Option<TcpStream> {
        let head: Vec<_> =
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
        assert!(head.first()?.starts_with("GET /policies/orders.wasm"), "{head:?}");
        let (status, tag, length, body) = match self.answer.lock().clone() {
            Answer::Object(tag, _) if head.contains(&format!("if-none-match: {tag}")) => (304, tag, 0, Vec::new()),
            Answer::Object(tag, bytes) => (200, tag, bytes.len(), bytes),
            Answer::Status(status) => (status, "", 0, Vec::new()),
            Answer::HalfOf(bytes) => (200, "whole", bytes.len(), bytes[..bytes.len() / 2].to_vec()),
            Answer::Gigabyte => (200, "huge", 1 << 30, Vec::new()),
            Answer::Far(bytes) if head.concat().contains(&format!("/{FAR_REGION}/s3/")) => {
                (200, "far", bytes.len(), bytes)
            }
            Answer::Far(_) => (301, "", 0, Vec::new()),
            Answer::Hang => (0, "", 0, Vec::new()),
        };
        self.replies.lock().push(status);
        if status == 0 {
            return Some(stream);
        }
        let region = if status == 301 { FAR_REGION } else { "us-east-1" };
        let head = format!(
            "HTTP/1.1 {status} -\r\nx-amz-bucket-region: {region}\r\netag: {tag}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n"
        );
        stream.write_all(&[head.as_bytes(), &body].concat()).ok();
        None
    }

    fn set(&self, answer: Answer) {
        *self.answer.lock() = answer;
    }

    fn consumer(&self, settings: Settings) -> LivePolicy {
        let policy = "s3://policies/orders.wasm".parse().unwrap();
        LivePolicy::new(Settings { policy, ..settings }, Aws::from_config(aws_config(&self.endpoint)))
    }
}

fn impatient() -> Settings {
    Settings { timeout: Duration::from_millis(200), ..Settings::default() }
}

#[tokio::test]
async fn an_unchanged_object_is_asked_for_once_in_20_seconds_and_not_sent_again() {
    let (bucket, hands) = (Bucket::start(Answer::Object("a", ledger(1, "permanent"))), Hands::default());
    let policy = bucket.consumer(hands.settings(Source::Stock));
    assert!(bucket.replies.lock().is_empty());
    for _ in 0..19 {
        assert_eq!(rule_in_force(&policy).await, "v1");
        hands.advance(1);
    }
    assert_eq!(*bucket.replies.lock(), [200]);

    hands.advance(1);
    drop(policy.for_batch());
    eventually("a healthy batch has started a check", async || *bucket.replies.lock() == [200, 304]).await;
}

#[tokio::test]
async fn trouble_in_the_store_leaves_the_last_good_policy_in_force() {
    let bucket = Bucket::start(Answer::Object("a", ledger(1, "permanent")));
    let policy = bucket.consumer(Hands::default().settings(Source::Stock));
    policy.check().await.unwrap();
    let troubles = [
        (Answer::Status(503), "s3:GetObject on s3://policies/orders.wasm failed"),
        (Answer::Status(403), "s3:GetObject on s3://policies/orders.wasm failed"),
        (Answer::Status(404), "s3:GetObject on s3://policies/orders.wasm failed"),
        (Answer::HalfOf(ledger(2, "permanent")), "broke off"),
        (Answer::Gigabyte, "over the limit"),
        (Answer::Object("b", b"<html>".to_vec()), "not WebAssembly"),
    ];
    for (trouble, words) in troubles {
        bucket.set(trouble);
        let error = policy.check().await.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        assert_eq!(rule_in_force(&policy).await, "v1");
        assert_eq!(policy.take_news().failed_loads, 1);
    }
    assert_eq!(policy.check().await, Err(LoadError::NotWasm));
    assert_eq!(bucket.replies.lock().last(), Some(&304), "a refused object is not fetched again");

    bucket.set(Answer::Object("whole", ledger(2, "permanent")));
    policy.check().await.unwrap();
    assert_eq!(rule_in_force(&policy).await, "v2");
}

#[tokio::test]
async fn a_bucket_in_another_region_is_followed_and_remembered() {
    let bucket = Bucket::start(Answer::Far(ledger(1, "permanent")));
    let policy = bucket.consumer(Hands::default().settings(Source::Stock));
    policy.check().await.unwrap();
    policy.check().await.unwrap();
    assert_eq!(rule_in_force(&policy).await, "v1");
    assert_eq!(*bucket.replies.lock(), [301, 200, 200]);
}

#[tokio::test]
async fn a_cold_start_on_a_silent_store_gives_no_verdict() {
    let answer = ask(&Bucket::start(Answer::Hang).consumer(impatient())).await;
    assert_eq!((&*answer.policy, answer.verdict), ("none", Err("no policy is loaded: it is still loading".into())));
}

#[tokio::test]
async fn the_fallback_decides_only_until_the_policy_loads() {
    let packaged = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&packaged, ledger(1, "permanent")).unwrap();
    let fallback = Some(at(packaged.path()));

    let hung = Bucket::start(Answer::Hang).consumer(Settings { fallback: fallback.clone(), ..impatient() });
    eventually("the fallback stands in", async || rule_in_force(&hung).await == "v1").await;

    let (bucket, hands) = (Bucket::start(Answer::Status(503)), Hands::default());
    let policy = bucket.consumer(Settings { fallback, ..hands.settings(Source::Stock) });
    assert_eq!(rule_in_force(&policy).await, "v1");
    bucket.set(Answer::Object("a", ledger(2, "permanent")));
    hands.advance(2);
    eventually("the policy takes over", async || rule_in_force(&policy).await == "v2").await;
}

#[tokio::test]
async fn a_fetch_that_was_frozen_starts_again_and_counts_as_no_failure() {
    let (bucket, hands) = (Bucket::start(Answer::Hang), Hands::default());
    let policy = bucket.consumer(hands.settings(Source::Stock));
    drop(policy.for_batch());
    eventually("the fetch is under way", async || *bucket.replies.lock() == [0]).await;

    bucket.set(Answer::Object("a", ledger(1, "permanent")));
    hands.advance(3600);
    assert_eq!(rule_in_force(&policy).await, "v1");
    assert_eq!(policy.take_news().failed_loads, 0);
}
