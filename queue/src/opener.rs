//! Finds the broker that a name stands for.

use std::sync::Arc;

use backstop_aws::Aws;
use backstop_driver::{Broker, Purpose, vars_from_env};
use backstop_embedded::QueueOptions;
use backstop_engine::{Limits, QueueInfo, Settings, Vars};

use crate::embedded::Place;
use crate::name::scheme_of;
use crate::{OpenError, Queue, printable_name};

/// All that a broker may need to know to open a queue.
#[derive(Clone)]
#[non_exhaustive]
pub struct Opener {
    /// Who we are in AWS, if that turns out to matter.
    pub aws: Aws,
    /// The `BACKSTOP_*` variables.
    pub vars: Vars,
    /// The consumer's settings, such as its order and concurrency.
    pub settings: Settings,
    /// What will be done with the queue.
    pub purpose: Purpose,
    create: Option<QueueOptions>,
}

impl Opener {
    /// With this process's variables, and the default settings.
    pub fn new(aws: &Aws, purpose: Purpose) -> Self {
        Self { aws: aws.clone(), vars: vars_from_env(), settings: Settings::default(), purpose, create: None }
    }

    /// Gives the settings that a consumer will run with.
    #[must_use]
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Creates an embedded queue that is not there.
    #[must_use]
    pub fn creating(self, options: QueueOptions) -> Self {
        Self { create: Some(options), ..self }
    }

    /// `name` is an SQS queue's URL, ARN or name, an embedded queue's `FILE.db` or `FILE.db#NAME`, or a
    /// `kafka://`, `amqp://`, `amqps://` or `pubsub://` URL.
    pub async fn open(&self, name: &str) -> Result<Queue, OpenError> {
        let Opened { broker, info, aws_home, text_limits } = match (Place::of(name), self.create) {
            (Some(place), Some(options)) => place.create(options).await?,
            (Some(place), None) => place.open().await?,
            (None, Some(options)) if options != QueueOptions::default() => return Err(OpenError::OptionsNotEmbedded),
            (None, _) => self.open_on_a_server(name.trim()).await?,
        };
        let is_in_aws = aws_home.is_some();
        Ok(Queue {
            name: printable_name(name),
            broker,
            info,
            text_limits,
            is_in_aws,
            aws: aws_home.unwrap_or(self.aws.clone()),
        })
    }

    async fn open_on_a_server(&self, name: &str) -> Result<Opened, OpenError> {
        match scheme_of(name).map(str::to_lowercase).as_deref() {
            #[cfg(feature = "kafka")]
            Some("kafka") => crate::kafka::open(name, self).await,
            #[cfg(not(feature = "kafka"))]
            Some("kafka") => Err(OpenError::NotBuilt { broker: "Kafka", feature: "kafka" }),

            #[cfg(feature = "rabbitmq")]
            Some("amqp" | "amqps") => crate::rabbitmq::open(name, self).await,
            #[cfg(not(feature = "rabbitmq"))]
            Some("amqp" | "amqps") => Err(OpenError::NotBuilt { broker: "RabbitMQ", feature: "rabbitmq" }),

            #[cfg(feature = "pubsub")]
            Some("pubsub") => crate::pubsub::open(name, self).await,
            #[cfg(not(feature = "pubsub"))]
            Some("pubsub") => Err(OpenError::NotBuilt { broker: "Pub/Sub", feature: "pubsub" }),

            // No SQS name holds an `@`, and a mistyped URL's password must not be sent to AWS.
            None | Some("http" | "https") if !name.contains('@') => crate::sqs::open(name, &self.aws).await,
            _ => Err(OpenError::UnknownScheme(printable_name(name))),
        }
    }
}

/// What a broker's module hands back.
pub(crate) struct Opened {
    pub(crate) broker: Arc<dyn Broker>,
    pub(crate) info: QueueInfo,
    /// If the queue is a resource of AWS: our identity, in its region.
    pub(crate) aws_home: Option<Aws>,
    pub(crate) text_limits: Limits,
}

impl Opened {
    pub(crate) async fn describing(broker: impl Broker + 'static, queue: &str) -> Result<Self, OpenError> {
        let info = broker.describe(queue).await?;
        Ok(Self { text_limits: info.limits, info, broker: Arc::new(broker), aws_home: None })
    }
}
