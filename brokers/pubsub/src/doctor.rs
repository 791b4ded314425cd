//! The checks of `backstop doctor`. They change nothing.

use backstop_driver::{Checkup, Error, Finding, Level, Needs, Result, Unread};
use backstop_engine::format_duration;

use crate::api::{Api, Subscription, USUAL_RETENTION};
use crate::name::Name;
use crate::topology::Topology;

/// The most that a dead-letter policy may allow.
const MOST_ATTEMPTS: u32 = 100;
const SERVICE_AGENT: &str = "@gcp-sa-pubsub.iam.gserviceaccount.com";
const CONSUME: &str = "pubsub.subscriptions.consume";
const PUBLISH: &str = "pubsub.topics.publish";

struct Doctor<'a> {
    api: &'a Api,
    name: Name,
    checkup: Checkup,
}

pub(crate) async fn check(api: &Api, topology: &Topology, queue: &str, needs: &Needs) -> Checkup {
    let read = async {
        let name = Name::of_queue(queue)?;
        Ok::<_, Error>((topology.layout(&name).await?, name))
    };
    let (layout, name) = match read.await {
        Ok(found) => found,
        Err(why) => {
            let unread = vec![Unread { what: "the subscription".into(), why: why.to_string() }];
            return Checkup { unread, ..Checkup::default() };
        }
    };
    let mut doctor = Doctor { api, name: name.clone(), checkup: Checkup::default() };
    doctor.check_delivery(&layout.settings).await;
    if layout.is_dead_letters {
        doctor.check_keeping(&name, &layout.settings);
        return doctor.checkup;
    }
    doctor.check_waits(&layout.settings, needs);
    doctor.check_policy(&layout.settings, needs).await;
    for companion in layout.dead_letters.into_iter().chain([name.retries()]) {
        doctor.check_companion(&companion).await;
    }
    doctor.checkup
}

impl Doctor<'_> {
    fn add(&mut self, level: Level, check: &'static str, found: impl Into<String>, cure: impl Into<String>) {
        self.checkup.findings.push(Finding { level, check, found: found.into(), cure: cure.into() });
    }

    fn read<T>(&mut self, what: impl Into<String>, answer: Result<T>) -> Option<T> {
        answer.map_err(|why| self.checkup.unread.push(Unread { what: what.into(), why: why.to_string() })).ok()
    }

    async fn check_delivery(&mut self, settings: &Subscription) {
        if !settings.is_pull() {
            let found = "The subscription pushes or exports its messages, so Backstop cannot pull them.";
            self.add(Level::Problem, "not-pull", found, update(&self.name, "--push-endpoint=\"\""));
        }
        if settings.detached || Name::of_path(&settings.topic).is_none() {
            let found = "The subscription has lost its topic, so no new message reaches it.";
            self.add(Level::Problem, "no-topic", found, "Make a new subscription on the topic.");
        }
        self.check_permission(&self.name.subscription_path(), CONSUME, "roles/pubsub.subscriber").await;
    }

    fn check_waits(&mut self, settings: &Subscription, needs: &Needs) {
        let backoff = settings.longest_backoff();
        if !backoff.is_zero() {
            let found =
                format!("Its retry policy adds up to {} to the waits that Backstop sets.", format_duration(backoff));
            self.add(Level::Warning, "retry-policy", found, update(&self.name, "--clear-retry-policy"));
        }
        if settings.retention() < needs.retry_time {
            let (kept, retried) = (format_duration(settings.retention()), format_duration(needs.retry_time));
            let found = format!("It keeps a message for {kept}, and the policy retries for up to {retried}.");
            self.add(Level::Warning, "short-retention", found, update(&self.name, "--message-retention-duration=7d"));
        }
    }

    async fn check_policy(&mut self, settings: &Subscription, needs: &Needs) {
        let Some(max_attempts) = settings.max_attempts() else { return self.note_no_policy() };
        let point_elsewhere = update(&self.name, "--dead-letter-topic=TOPIC");
        let own = self.name.dead_letters();
        let topic = settings.dead_letter_topic();
        if topic.as_ref().is_some_and(|topic| topic.topic_path() == settings.topic) {
            let found = "Its dead-letter topic is its own topic, so what Google forwards goes round again.";
            return self.add(Level::Problem, "dlq-loop", found, point_elsewhere);
        }
        let existing = match topic {
            Some(topic) => self.api.topic(&topic).await.map(|_| topic),
            None => Err(Error::NotFound(String::new())),
        };
        if matches!(existing, Err(Error::NotFound(_))) {
            let found =
                format!("Its dead-letter topic does not exist, so Google forwards nothing. Backstop parks in {own}.");
            return self.add(Level::Problem, "no-dlq-topic", found, point_elsewhere);
        }
        let Some(topic) = self.read("the dead-letter topic", existing) else { return };
        let subscribers = self.api.subscribers(&topic).await;
        if self.read("the dead-letter topic's subscriptions", subscribers).is_some_and(|all| all.is_empty()) {
            let found =
                format!("The dead-letter topic {} has no subscription, so what Google forwards is lost.", topic.short);
            self.add(
                Level::Problem,
                "dlq-unsubscribed",
                found,
                "Start `backstop run`, which makes one, or make your own.",
            );
        }
        self.check_forwarding(&topic).await;
        if max_attempts < needs.attempts.min(MOST_ATTEMPTS) {
            let found = format!(
                "Google forwards a message after {max_attempts} deliveries, and the policy wants {}. Backstop makes up \
                 the rest, but a message whose workers keep stopping is forwarded early, with no error.",
                needs.attempts
            );
            self.add(Level::Note, "low-max-attempts", found, update(&self.name, "--max-delivery-attempts=100"));
        }
    }

    fn note_no_policy(&mut self) {
        let found = "It has no dead-letter policy, so Google does not count deliveries. Backstop counts failures, but \
                     a message that kills its worker is not counted.";
        let flags = format!("--dead-letter-topic={} --max-delivery-attempts=100", self.name.dead_letters().short);
        self.add(Level::Note, "no-dead-letter-policy", found, update(&self.name, &flags));
    }

    /// Google's own account forwards dead letters, and needs a role at each end.
    async fn check_forwarding(&mut self, topic: &Name) {
        if self.api.is_emulator() {
            return;
        }
        let ends = [
            (topic.topic_path(), "roles/pubsub.publisher"),
            (self.name.subscription_path(), "roles/pubsub.subscriber"),
        ];
        for (path, role) in ends {
            let holders = self.api.holders(&path, &[role, "roles/pubsub.editor", "roles/pubsub.admin"]).await;
            let Some(holders) = self.read(format!("the roles on {path}"), holders) else { continue };
            if !holders.iter().any(|member| member.ends_with(SERVICE_AGENT)) {
                let found = format!(
                    "Pub/Sub's own account lacks {role} on {path}. Unless it has that on the whole project, Google \
                     neither counts deliveries nor forwards dead letters."
                );
                let cure = format!("Grant {role} there to service-PROJECT_NUMBER{SERVICE_AGENT}.");
                self.add(Level::Warning, "forwarding-role", found, cure);
            }
        }
    }

    /// Checks the dead-letter subscription or the retry subscription.
    async fn check_companion(&mut self, name: &Name) {
        let answer = self.api.subscription(name).await;
        if matches!(answer, Err(Error::NotFound(_))) {
            let found = format!("{name} does not exist yet.");
            let cure = "Start `backstop run`, which makes it if it has roles/pubsub.editor on the project.";
            return self.add(Level::Note, "not-made-yet", found, cure);
        }
        let Some(settings) = self.read(name.to_string(), answer) else { return };
        if !settings.keeps_everything() {
            let found = format!(
                "{name} has a filter or a transform, is not pulled, or has lost its topic, so Backstop puts nothing there."
            );
            return self.add(Level::Problem, "dlq-unusable", found, "Save what it holds and delete it.");
        }
        self.check_keeping(name, &settings);
        self.check_permission(&settings.topic, PUBLISH, "roles/pubsub.publisher").await;
        self.check_permission(&name.subscription_path(), CONSUME, "roles/pubsub.subscriber").await;
    }

    /// Checks that what waits in a subscription stays there.
    fn check_keeping(&mut self, name: &Name, settings: &Subscription) {
        // The emulator lets nothing expire.
        if let Some(life) = settings.idle_life().filter(|_| !self.api.is_emulator()) {
            let found = format!(
                "Google deletes {name}, with all that it holds, once it is idle for {}.",
                format_duration(life)
            );
            self.add(Level::Warning, "dlq-expires", found, update(name, "--expiration-period=never"));
        }
        if settings.retention() < USUAL_RETENTION {
            let found = format!("{name} keeps a message for only {}.", format_duration(settings.retention()));
            self.add(Level::Warning, "dlq-retention", found, update(name, "--message-retention-duration=31d"));
        }
        if settings.max_attempts().is_some() {
            let found =
                format!("{name} has a dead-letter policy of its own, so looking at its messages moves them on.");
            self.add(Level::Warning, "dlq-chain", found, update(name, "--clear-dead-letter-policy"));
        }
    }

    async fn check_permission(&mut self, path: &str, permission: &str, role: &str) {
        // The emulator has no permissions.
        if self.api.is_emulator() {
            return;
        }
        let lacking = self.api.lacking(path, &[permission]).await;
        if self.read(format!("your permissions on {path}"), lacking).is_some_and(|lacking| !lacking.is_empty()) {
            let found = format!("These credentials lack {permission} on {path}, which a worker needs.");
            self.add(Level::Problem, "permission", found, format!("Grant {role} there to the worker's account."));
        }
    }
}

fn update(subscription: &Name, flags: &str) -> String {
    format!("gcloud pubsub subscriptions update {} {flags}", subscription.subscription_path())
}
