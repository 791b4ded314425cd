//! The ministack emulator, for what needs a real event source mapping, S3 or DynamoDB.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use aws_sdk_lambda::types::{Environment, FunctionCode, FunctionResponseType, Runtime};
use aws_sdk_s3::config::RequestChecksumCalculation;
use aws_sdk_sqs::types::QueueAttributeName as Name;
use backstop_aws::Aws;
use serde_json::json;
use tempfile::TempDir;

use crate::commands::{ACCOUNT, REGION};
use crate::process::Process;
use crate::{aws_config, command, repository, wait_until};

/// Stores files uncompressed, since debug binaries are large, and keeps their modes.
const ZIP: &str = "import sys, zipfile
with zipfile.ZipFile(sys.argv[1], 'w') as archive:
    for name, path in zip(sys.argv[2::2], sys.argv[3::2]):
        archive.write(path, name)";

/// A queue and its dead-letter queue.
#[derive(Clone, Debug)]
pub struct Queues {
    /// The queue's URL.
    pub url: String,
    /// Its ARN.
    pub arn: String,
    /// The dead-letter queue's URL.
    pub dlq_url: String,
    /// Its ARN.
    pub dlq_arn: String,
}

/// A ministack on a free loopback port. Dropping it kills it and the functions that it runs.
pub struct Ministack {
    _process: Process,
    endpoint: String,
    folder: TempDir,
}

impl Ministack {
    /// Starts the one that `scripts/test` installs, or the one named by `BACKSTOP_MINISTACK`.
    pub fn start() -> Self {
        let installed = || repository().join("target/tools/venv/bin/ministack");
        let program = std::env::var_os("BACKSTOP_MINISTACK").map_or_else(installed, PathBuf::from);
        assert!(program.is_file(), "{} is missing: scripts/test installs it", program.display());
        let folder = TempDir::new().expect("a folder for ministack");
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|free| free.local_addr()).expect("a port");
        let endpoint = format!("http://{address}");
        let mut process = Process::spawn(
            command(program, &endpoint)
                .envs([("BIND_HOST", "127.0.0.1"), ("MINISTACK_HOST", "127.0.0.1"), ("LAMBDA_EXECUTOR", "local")])
                .envs([("SFTP_ENABLED", "0"), ("IOT_MTLS_ENABLED", "0")])
                .env("GATEWAY_PORT", address.port().to_string())
                // Given a Docker daemon, it would remove the containers of other ministacks.
                .env("DOCKER_HOST", format!("unix://{}/absent.sock", folder.path().display()))
                .env("TMPDIR", folder.path())
                .current_dir(folder.path()),
        );
        wait_until("ministack listens", || {
            assert_eq!(process.status(), None, "ministack stopped");
            TcpStream::connect(address).is_ok()
        });
        Self { _process: process, endpoint, folder }
    }

    /// The value for `AWS_ENDPOINT_URL`.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// Configuration for SDK clients in this process.
    pub fn config(&self) -> SdkConfig {
        aws_config(&self.endpoint)
    }

    /// The same, for Backstop's own clients.
    pub fn aws(&self) -> Aws {
        Aws::from_config(self.config())
    }

    /// Creates a queue, FIFO if its name ends in `.fifo`, with a redrive policy to `NAME-dlq`.
    pub async fn create_queues(&self, name: &str, max_receives: u32, visibility_seconds: u32) -> Result<Queues> {
        let client = aws_sdk_sqs::Client::new(&self.config());
        let (stem, suffix) = name.strip_suffix(".fifo").map_or((name, ""), |stem| (stem, ".fifo"));
        let dlq = format!("{stem}-dlq{suffix}");
        let create = |name: &str| match client.create_queue().queue_name(name) {
            request if suffix.is_empty() => request,
            request => request.attributes(Name::FifoQueue, "true"),
        };
        let arn = |name: &str| format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{name}");
        let dlq_url = create(&dlq).send().await?.queue_url.context("no URL")?;
        let redrive = json!({ "deadLetterTargetArn": arn(&dlq), "maxReceiveCount": max_receives });
        let request = create(name)
            .attributes(Name::RedrivePolicy, redrive.to_string())
            .attributes(Name::VisibilityTimeout, visibility_seconds.to_string());
        let url = request.send().await?.queue_url.context("no URL")?;
        Ok(Queues { url, arn: arn(name), dlq_url, dlq_arn: arn(&dlq) })
    }

    /// Creates a function, with a 30 s timeout, from a zip that holds `binary` as `bootstrap`.
    pub async fn create_function(&self, name: &str, binary: &Path, variables: &[(&str, &str)]) -> Result<()> {
        self.create_function_from(name, &[("bootstrap", binary)], variables).await
    }

    /// The same from several files, each with its name in the zip.
    pub async fn create_function_from(
        &self,
        name: &str,
        files: &[(&str, &Path)],
        variables: &[(&str, &str)],
    ) -> Result<()> {
        // Through S3, because the SDK's Base64 takes long in a debug build.
        let bucket = format!("code-{}", name.to_lowercase());
        self.upload_zip(&bucket, "code.zip", files).await?;
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        aws_sdk_lambda::Client::new(&self.config())
            .create_function()
            .function_name(name)
            .runtime(Runtime::Providedal2023)
            .handler("bootstrap")
            .role(format!("arn:aws:iam::{ACCOUNT}:role/{name}"))
            .timeout(30)
            .environment(Environment::builder().set_variables(Some(variables)).build())
            .code(FunctionCode::builder().s3_bucket(bucket).s3_key("code.zip").build())
            .send()
            .await?;
        Ok(())
    }

    /// Zips files, each with its name in the zip, into a bucket, which it creates.
    pub async fn upload_zip(&self, bucket: &str, key: &str, files: &[(&str, &Path)]) -> Result<()> {
        let zip = self.folder.path().join(format!("{bucket}-{key}"));
        let mut python = Command::new("python3");
        python.args(["-c", ZIP]).arg(&zip);
        for (name, path) in files {
            python.arg(name).arg(path);
        }
        ensure!(python.status()?.success(), "cannot zip {files:?}");

        let s3 = aws_sdk_s3::config::Builder::from(&self.config())
            .force_path_style(true)
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
        let s3 = aws_sdk_s3::Client::from_conf(s3.build());
        s3.create_bucket().bucket(bucket).send().await?;
        s3.put_object().bucket(bucket).key(key).body(std::fs::read(zip)?.into()).send().await?;
        Ok(())
    }

    /// Maps a queue to a function, in batches of ten, and returns the mapping's UUID.
    pub async fn create_mapping(&self, function: &str, queue_arn: &str, reports_failures: bool) -> Result<String> {
        let request = aws_sdk_lambda::Client::new(&self.config())
            .create_event_source_mapping()
            .function_name(function)
            .event_source_arn(queue_arn)
            .batch_size(10)
            .set_function_response_types(reports_failures.then(|| vec![FunctionResponseType::ReportBatchItemFailures]));
        request.send().await?.uuid.context("no UUID")
    }

    /// How many messages a queue holds, hidden or not.
    pub async fn depth(&self, url: &str) -> Result<u64> {
        let client = aws_sdk_sqs::Client::new(&self.config());
        let answer = client.get_queue_attributes().queue_url(url).attribute_names(Name::All).send().await?;
        let attributes = answer.attributes.unwrap_or_default();
        let counts = attributes.iter().filter(|(name, _)| name.as_str().starts_with("ApproximateNumberOfMessages"));
        counts.map(|(_, count)| Ok(count.parse::<u64>()?)).sum()
    }
}
