//! How quickly the console answers from a large snapshot, and in how much memory.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use backstop_driver::Error;
use backstop_embedded::{Embedded, QueueOptions};
use backstop_engine::{Attribute, Class, Content, Context, Failure, Outgoing, Reason, Timestamp};
use backstop_tests::{backstop, loopback_client, no_aws};
use serde_json::{Value, json};

use crate::Bench;
use crate::measure::{median, peak_resident};
use crate::table::{Table, megabytes, millis};

const SAMPLES: usize = 5;
const ERRORS: [&str; 5] = ["ValidationError", "ReadTimeout", "LedgerClosed", "KeyError", "HTTPError"];
const BLURB: &str =
    "it is described at about the length that the catalogue of a shop would give to any one of its many products";
/// Each line of an order has about this many bytes.
const LINE_BYTES: usize = 200;

/// A view, its request, and the share of the letters that it must match.
const VIEWS: [(&str, &str, f64); 10] = [
    ("Causes", "causes?", 1.0),
    ("Messages, far down the list", "messages?offset=9000", 1.0),
    ("Causes, by error text", "causes?error=ledgerclosed", 0.2),
    ("Causes, by attribute", "causes?attribute=tenant%3Dtenant-3", 0.1),
    ("Causes, by class and age", "causes?class=permanent&since=2d", 1.0),
    ("Causes, by a field", "causes?field=customer.tier%3Dgold", 0.25),
    ("Messages, by a field with a wildcard", "messages?field=id%3Do-*7", 0.1),
    ("Messages, by a field of an array's elements", "messages?field=lines.sku%3Dsku-3-0", 0.01),
    ("Messages, by the field that is most of each body", "messages?field=lines.description%3Dabsent", 0.0),
    ("Messages, by a path that is not indexed", "messages?field=lines.0.sku%3Dsku-3-0", 0.01),
];

pub(super) fn run(bench: &Bench) -> Result<()> {
    let (letters, runtime) = (bench.pick(100_000, 10_000), tokio::runtime::Runtime::new()?);
    for body_bytes in [1000, 10_000] {
        println!("{letters} dead letters on an embedded queue, with JSON bodies of about {body_bytes} bytes.\n");
        // The system's temporary folder may be in memory, which would flatter the snapshot's file.
        let folder = tempfile::tempdir_in(&bench.peers)?;
        fill(folder.path(), letters, body_bytes)?;
        runtime.block_on(measure(&Console::start(folder.path())?, letters))?;
    }
    Ok(())
}

fn fill(folder: &Path, letters: usize, body_bytes: usize) -> Result<()> {
    let file = Embedded::create(&folder.join("orders.db"))?;
    file.ensure_queue("orders", QueueOptions::default())?;
    let now = file.clock().now();
    file.load("orders-dlq", None, (0..letters).map(|number| Ok::<_, Error>(letter(number, body_bytes, now))))?;
    Ok(())
}

fn letter(number: usize, body_bytes: usize, now: Timestamp) -> Outgoing {
    let line = |line: usize| {
        let (sku, description) = (format!("sku-{}-{line}", number % 100), format!("Item {line} of {number}: {BLURB}"));
        json!({ "sku": sku, "quantity": line, "price": 19.99, "description": description })
    };
    let customer = json!({ "id": number % 5000, "tier": if number.is_multiple_of(4) { "gold" } else { "standard" } });
    let lines: Vec<_> = (0..body_bytes / LINE_BYTES).map(line).collect();
    let mut content =
        Content::new(json!({ "id": format!("o-{number}"), "customer": customer, "lines": lines }).to_string());
    content.attributes.insert("tenant".into(), Attribute::text(format!("tenant-{}", number % 10)));
    content.attributes.insert("traceparent".into(), Attribute::text(format!("00-{number:032x}-{number:016x}-01")));

    let frame = "  File \"/var/task/orders.py\", line 88, in process\n    ledger.append(entry)\n";
    let failure =
        Failure::new(ERRORS[number % ERRORS.len()], format!("order o-{number} could not be posted to its ledger"));
    let context = Context {
        id: format!("{number:08x}-0ea4-451a-a703-a558b933e274"),
        source: "orders".into(),
        at: now - Duration::from_millis(number as u64 * 800),
        reason: Some(Reason::Permanent),
        class: Class::Permanent,
        rule: "bad-input".into(),
        consumer: "orders:41".into(),
        error: Some(Failure { stack: frame.repeat(12), ..failure }),
        ..Context::default()
    };
    context.attach_to(&content, &backstop_sqs::LIMITS).unwrap_or(content).into()
}

async fn measure(console: &Console, letters: usize) -> Result<()> {
    let start = Instant::now();
    let job = console.ask("POST", "snapshot?").await?["id"].clone();
    while console.ask("GET", &format!("job?job={job}")).await?["state"] == "running" {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let taking = start.elapsed();

    let mut table = Table::new(["View", "First answer", "Median of the next"]);
    let mut time = async |name: &str, request: &str| {
        let (mut times, mut answer) = (Vec::new(), Value::Null);
        for _ in 0..=SAMPLES {
            let start = Instant::now();
            answer = console.ask("GET", request).await?;
            times.push(start.elapsed());
        }
        table.row([name.to_owned(), millis(times.remove(0)), millis(median(times))]);
        anyhow::Ok(answer)
    };
    for (name, request, share) in VIEWS {
        let answer = time(name, request).await?;
        let matched = answer["matched"].as_f64().or(answer["summary"]["matched"].as_f64());
        ensure!(matched == Some((letters as f64 * share).round()), "{request} matched {matched:?}");
    }
    let oldest =
        time("One message", &format!("message?message={:08x}-0ea4-451a-a703-a558b933e274", letters - 1)).await?;
    let cause = oldest["brief"]["cause"].as_str().context("the message has no cause")?;
    let drafted = time("A drafted rule", &format!("rule?cause={cause}")).await?;
    ensure!(drafted["draft"]["own"]["caught"].as_u64() > Some(0), "the rule caught nothing");
    table.print();
    println!("The snapshot took {taking:.1?}. Memory peaked at {}.\n", megabytes(peak_resident(console.process.id())?));
    Ok(())
}

/// It is killed when it is dropped.
struct Console {
    process: Child,
    origin: String,
    token: String,
    client: reqwest::Client,
}

impl Console {
    fn start(folder: &Path) -> Result<Self> {
        let mut command = backstop(no_aws());
        command.args(["console", "orders.db", "--no-open"]).current_dir(folder).env("TMPDIR", folder);
        let mut process = command.stdout(Stdio::piped()).spawn()?;
        let mut url = String::new();
        BufReader::new(process.stdout.take().context("the console has no output")?).read_line(&mut url)?;
        let (origin, token) = url.trim().split_once("/#token=").context("the console printed no address")?;
        Ok(Self { process, origin: origin.into(), token: token.into(), client: loopback_client() })
    }

    async fn ask(&self, method: &str, request: &str) -> Result<Value> {
        let url = format!("{}/api/{request}&queue=orders", self.origin);
        let answer: Value =
            self.client.request(method.parse()?, url).bearer_auth(&self.token).send().await?.json().await?;
        ensure!(answer["error"].is_null(), "{request}: {}", answer["error"]);
        Ok(answer)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        // It fails only if the process has already gone.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
