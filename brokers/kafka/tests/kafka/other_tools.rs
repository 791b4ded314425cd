//! Dead letters that real Spring Kafka, Kafka Connect and Kafka Streams write. Their programs are in `tests/java`.

use backstop_tests::{LIGHT_JVM, Tethered, kafka_java, wait_until};
use serde_json::Value;

use crate::cluster::{Cluster, Record};
use crate::operator::Operator;

const UNPRICED: &str = "2 java.lang.IllegalArgumentException: order # has no price";
const LEDGER: &str = "3 java.lang.IllegalStateException: the ledger is closed";

/// A tool that is running `shop.Orders`.
struct Shop {
    _process: Tethered,
    operator: Operator,
}

impl Shop {
    fn start(operator: Operator, properties: &[(&str, &str)], arguments: &[&str]) -> Self {
        let mut java = kafka_java(&LIGHT_JVM);
        java.arg(format!("-Dservers={}", Cluster::shared().servers()));
        java.arg(format!("-Dledger={}", operator.file("ledger").display()));
        java.arg(format!("-Djava.io.tmpdir={}", operator.file("").display()));
        java.args(properties.iter().map(|(name, value)| format!("-D{name}={value}"))).args(arguments);
        Self { _process: Tethered::spawn(&java, &operator.file("output")), operator }
    }

    fn output(&self) -> String {
        std::fs::read_to_string(self.operator.file("output")).unwrap()
    }

    /// Looks at the letters of the [`orders`], opens the ledger, and replays those that it held up.
    fn recovers(&self, source: &str, dead_letters: &str, other_causes: &[&str]) {
        let (cluster, operator) = (Cluster::shared(), &self.operator);
        let queue = format!("kafka://{}/{dead_letters}", cluster.servers());
        wait_until("the tool has given up on the orders", || {
            cluster.records(dead_letters).len() == 5 + other_causes.len()
        });
        let causes = operator.causes(&queue);
        assert_eq!(causes[..2], [LEDGER, UNPRICED]);
        assert!(causes[2..].iter().zip(other_causes).all(|(cause, start)| cause.starts_with(start)), "{causes:?}");
        let listed = operator.list(&format!("{queue} --error price"));
        assert_eq!(
            Vec::from_iter(listed.iter().filter_map(|row| row["id"].as_str())),
            [1, 3].map(|offset| format!("{source}:0:{offset}"))
        );

        let before = cluster.records(source);
        let refused = operator.json(3, &format!("dlq redrive {queue} --error ledger --yes"));
        assert!(refused["stayed"].to_string().contains("reaches-others"), "{refused}");
        assert_eq!(cluster.records(source), before);

        std::fs::write(operator.file("ledger"), "").unwrap();
        let cause = &operator.json(0, &format!("dlq summary {queue}"))["causes"][0];
        assert_eq!(cause["place"], "shop.Orders.handle");
        let redrive = format!("dlq redrive {queue} --cause {} --all-consumers --yes", cause["id"].as_str().unwrap());
        assert_eq!(operator.json(0, &redrive)["replayed"], 3);
        let mut replays = cluster.records(source).split_off(before.len());
        replays.iter_mut().for_each(|replay| replay.headers.retain(|(name, _)| name != "backstop.context"));
        assert_eq!(replays, [0, 2, 4].map(|offset| before[offset].clone()));
        wait_until("the tool has handled the replays", || self.output().matches("handled ").count() >= 3);
        assert_eq!(Operator::new().causes(&queue), causes[1..]);
        std::fs::remove_file(operator.file("ledger")).unwrap();
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.output();
            eprintln!("{}", &output[output.floor_char_boundary(output.len().saturating_sub(6000))..]);
        }
    }
}

/// A topic with five orders that fail. The last has no key.
fn orders(stem: &str) -> String {
    let order = |(number, kind): (usize, &str)| Record {
        key: (number < 4).then(|| format!("customer-{number}").into()),
        value: Some(format!(r#"{{"{kind}": 710{number}}}"#).into()),
        headers: vec![("tenant".into(), Some(b"acme".into()))],
    };
    let topic = Cluster::shared().topic(stem, 1, &[]);
    let orders = ["booked", "unpriced", "booked", "unpriced", "booked"].into_iter().enumerate().map(order);
    Cluster::shared().produce(&topic, &Vec::from_iter(orders));
    topic
}

#[test]
fn springs_letters_are_grouped_and_replayed_in_both_header_families() {
    let (cluster, recovered, retried) = (Cluster::shared(), orders("recovered"), orders("retried"));
    for topic in [format!("{recovered}-dlt"), format!("{retried}-retry-10"), format!("{retried}-dlt")] {
        cluster.create(&topic, 1, &[]);
    }
    let topics = [("recovered", &*recovered), ("retried", &retried)];
    let shop = Shop::start(Operator::new(), &topics, &["shop.SpringListener"]);
    wait_until("the retries are over", || cluster.records(&format!("{retried}-dlt")).len() == 5);
    shop.recovers(&recovered, &format!("{recovered}-dlt"), &[]);
    shop.recovers(&retried, &format!("{retried}-dlt"), &[]);
    wait_until("both listeners have handled their replays", || shop.output().matches("handled ").count() == 6);

    // A replay that fails again gets its retries anew, and comes back with its first id and its count.
    let queue = format!("kafka://{}/{retried}-dlt", cluster.servers());
    shop.operator.json(0, &format!("dlq redrive {queue} --limit 1 --all-consumers --yes"));
    wait_until("it is back", || cluster.records(&format!("{retried}-dlt")).len() == 6);
    assert_eq!(cluster.records(&format!("{retried}-retry-10")).len(), 6);
    let listed = shop.operator.list(&queue);
    let back = listed.iter().find(|row| row["redrives"] == 1).unwrap();
    assert_eq!(back["id"], Value::from(format!("{retried}:0:1")));
}

#[test]
fn connects_letters_are_grouped_and_replayed() {
    let (cluster, topic, operator) = (Cluster::shared(), orders("connect"), Operator::new());
    cluster.produce(&topic, [&Record::new("customer-9", "{not json")]);
    let worker = format!(
        "bootstrap.servers={}
        listeners=http://127.0.0.1:0
        plugin.discovery=service_load
        offset.storage.file.filename={}
        key.converter=org.apache.kafka.connect.storage.StringConverter
        value.converter=org.apache.kafka.connect.json.JsonConverter
        value.converter.schemas.enable=false",
        cluster.servers(),
        operator.file("offsets").display()
    );
    let connector = format!(
        "name={topic}
        connector.class=shop.ConnectSink
        topics={topic}
        errors.tolerance=all
        errors.deadletterqueue.topic.name=dlq-{topic}
        errors.deadletterqueue.topic.replication.factor=1
        errors.deadletterqueue.context.headers.enable=true"
    );
    let files = [("worker", worker), ("connector", connector)].map(|(name, text)| {
        std::fs::write(operator.file(name), text).unwrap();
        operator.file(name).display().to_string()
    });
    cluster.create(&format!("dlq-{topic}"), 1, &[]);
    let program = ["org.apache.kafka.connect.cli.ConnectStandalone", &files[0], &files[1]];
    let shop = Shop::start(operator, &[("topic", &topic)], &program);
    wait_until("Connect is serving", || shop.output().contains("Initializing REST resources"));
    shop.recovers(&topic, &format!("dlq-{topic}"), &["1 com.fasterxml.jackson.core.JsonParseException"]);
}

#[test]
fn the_letters_that_streams_writes_in_transactions_are_grouped_and_replayed() {
    let topic = orders("streams");
    Cluster::shared().create(&format!("{topic}-dlq"), 1, &[]);
    Shop::start(Operator::new(), &[("topic", &topic)], &["shop.Stream"]).recovers(&topic, &format!("{topic}-dlq"), &[]);
}
