//! A project of a test's own, on the model or on the emulator, and what a user does there without Backstop.

use std::process::{Command, Output};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use backstop_driver::{Broker, Receive, Sink};
use backstop_engine::{Content, Delivery, Message, Outgoing};
use backstop_pubsub::{Endpoint, PubSub};
use backstop_tests::{backstop, eventually, loopback_client, no_aws};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::model::Model;

/// Not `PUBSUB_EMULATOR_HOST`, which a developer may have pointed at an emulator that is in use.
const EMULATOR_VARIABLE: &str = "BACKSTOP_TEST_PUBSUB_EMULATOR";

pub(crate) struct Rig {
    model: Option<Model>,
    host: String,
    pub(crate) project: String,
    /// The subscription `orders`, once a test has made it.
    pub(crate) queue: String,
    pub(crate) folder: TempDir,
    client: reqwest::Client,
}

impl Rig {
    /// On the emulator if there is one. It has the topic `shop`.
    pub(crate) async fn anywhere() -> Self {
        match std::env::var(EMULATOR_VARIABLE) {
            Ok(host) => Self::at(host, None).await,
            Err(_) => Self::on_model().await,
        }
    }

    pub(crate) async fn on_model() -> Self {
        let model = Model::start();
        Self::at(model.host.clone(), Some(model)).await
    }

    async fn at(host: String, model: Option<Model>) -> Self {
        static PROJECTS: AtomicU32 = AtomicU32::new(0);
        assert!(host.starts_with("127.0.0.1:"), "tests stay on loopback");
        let project = format!("test-{}-{}", std::process::id(), PROJECTS.fetch_add(1, Ordering::SeqCst));
        let (queue, folder) = (format!("pubsub://{project}/orders"), TempDir::new().unwrap());
        let rig = Self { model, host, project, queue, folder, client: loopback_client() };
        rig.call(Method::PUT, "topics/shop", json!({})).await;
        rig
    }

    pub(crate) fn model(&self) -> &Model {
        self.model.as_ref().expect("this test is for the model")
    }

    pub(crate) fn id(&self, subscription: &str) -> String {
        format!("pubsub://{}/{subscription}", self.project)
    }

    pub(crate) fn path(&self, within_project: &str) -> String {
        format!("projects/{}/{within_project}", self.project)
    }

    pub(crate) async fn call(&self, method: Method, within_project: &str, body: Value) -> Value {
        let mut request =
            self.client.request(method.clone(), format!("http://{}/v1/{}", self.host, self.path(within_project)));
        if [Method::PUT, Method::POST].contains(&method) {
            request = request.json(&body);
        }
        let response = request.send().await.unwrap();
        let (status, answer) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{method} {within_project}: {answer}");
        serde_json::from_str(&answer).unwrap()
    }

    /// On the topic `shop`, unless the settings name another.
    pub(crate) async fn subscribe(&self, name: &str, mut settings: Value) {
        settings["topic"] = self.path(&format!("topics/{}", settings["topic"].as_str().unwrap_or("shop"))).into();
        self.call(Method::PUT, &format!("subscriptions/{name}"), settings).await;
    }

    /// Makes the topic `failed`, and gives the settings of a subscription that forwards there.
    pub(crate) async fn forwarding(&self, attempts: u32) -> Value {
        self.call(Method::PUT, "topics/failed", json!({})).await;
        json!({ "deadLetterPolicy": { "deadLetterTopic": self.path("topics/failed"), "maxDeliveryAttempts": attempts } })
    }

    /// Pulls as another program would, and gives Google's own JSON.
    pub(crate) async fn pull(&self, subscription: &str) -> Vec<Value> {
        let how = json!({ "maxMessages": 100, "returnImmediately": true });
        let mut received = Vec::new();
        // One empty pull proves nothing.
        for _ in 0..5 {
            let answer = self.call(Method::POST, &format!("subscriptions/{subscription}:pull"), how.clone()).await;
            received.extend(answer["receivedMessages"].as_array().cloned().unwrap_or_default());
        }
        received
    }

    /// Fails the one message on `orders`, as a plain consumer would, until Google forwards it.
    pub(crate) async fn have_google_forward(&self, attempts: usize) {
        let mut refused = 0;
        eventually("its attempts are spent", async || {
            for received in self.pull("orders").await {
                let nack = json!({ "ackIds": [received["ackId"]], "ackDeadlineSeconds": 0 });
                self.call(Method::POST, "subscriptions/orders:modifyAckDeadline", nack).await;
                refused += 1;
            }
            refused == attempts
        })
        .await;
        assert!(self.pull("orders").await.is_empty());
    }

    /// A connection of its own, as another process would have.
    pub(crate) fn connect(&self) -> Arc<PubSub> {
        let broker = PubSub::new(Endpoint::emulator(&self.host).unwrap()).unwrap();
        Arc::new(broker.with_clock(self.model.as_ref().map(Model::clock).unwrap_or_default()))
    }

    pub(crate) async fn send(&self, contents: impl IntoIterator<Item = Content>) {
        let messages: Vec<Outgoing> = contents.into_iter().map(Into::into).collect();
        let results = self.connect().send(&self.queue, &messages.iter().collect::<Vec<_>>()).await.unwrap();
        results.into_iter().for_each(Result::unwrap);
    }

    /// Reads the dead letters of `orders`, and leaves them there.
    pub(crate) async fn dead_letters(&self) -> Vec<Message> {
        let broker = self.connect();
        let id = broker.describe(&self.queue).await.unwrap().dead_letters.unwrap();
        let mut reader = broker.dead_letter_reader(&id, Default::default()).await.unwrap().unwrap();
        let mut letters = Vec::new();
        while let Some(page) = reader.next().await.unwrap() {
            letters.extend(page);
        }
        assert_eq!(reader.finish(false).await.left_hidden, 0);
        letters
    }

    /// The `backstop` command, with no way to Google but this rig's.
    pub(crate) fn command(&self) -> Command {
        let mut command = backstop(no_aws());
        let is_googles = |name: &String| ["GOOGLE_", "CLOUDSDK_", "GCE_"].iter().any(|start| name.starts_with(start));
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_googles) {
            command.env_remove(name);
        }
        command.current_dir(&self.folder).env("HOME", self.folder.path()).env_remove("XDG_STATE_HOME");
        // A file that is not there stops any search for credentials, before it can reach for a metadata server.
        command.env("GOOGLE_APPLICATION_CREDENTIALS", self.folder.path().join("credentials.json"));
        command.env("PUBSUB_EMULATOR_HOST", &self.host);
        command
    }

    /// The same, taking the model for the service, and logging in to it with a credentials file.
    pub(crate) fn logged_in(&self) -> Command {
        let credentials = json!({
            "type": "authorized_user", "client_id": "test", "client_secret": "test-secret",
            "refresh_token": "test-refresh", "token_uri": format!("http://{}/token", self.host),
        });
        std::fs::write(self.folder.path().join("credentials.json"), credentials.to_string()).unwrap();
        self.model().require_login();
        let mut command = self.command();
        command.env_remove("PUBSUB_EMULATOR_HOST");
        command.env("CLOUDSDK_API_ENDPOINT_OVERRIDES_PUBSUB", format!("http://{}/", self.host));
        command
    }
}

/// Runs a command with `--json`, and checks its exit status.
#[track_caller]
pub(crate) fn json_of(mut command: Command, arguments: &[&str], status: i32) -> Value {
    let Output { status: exit, stdout, stderr } = command.arg("--json").args(arguments).output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert_eq!(exit.code(), Some(status), "{arguments:?}\n{stdout}\n{stderr}");
    serde_json::from_str(&stdout).unwrap_or_else(|_| json!({ "stdout": stdout, "stderr": stderr }))
}

pub(crate) fn keyed(key: &str, body: &str) -> Content {
    Content { group: Some(key.into()), ..Content::new(body) }
}

pub(crate) fn body_of(received: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(received["message"]["data"].as_str().unwrap()).unwrap()).unwrap()
}

/// One receive, which hides what it finds for ten seconds.
pub(crate) async fn look(broker: &dyn Broker, queue: &str) -> Vec<Delivery> {
    let how = Receive { max: 1000, wait: Duration::ZERO, visibility: Duration::from_secs(10) };
    broker.receive(queue, how).await.unwrap()
}

pub(crate) async fn receive(broker: &dyn Broker, queue: &str, count: usize) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    eventually("the messages come", async || {
        deliveries.extend(look(broker, queue).await);
        deliveries.len() >= count
    })
    .await;
    assert_eq!(deliveries.len(), count);
    deliveries
}
