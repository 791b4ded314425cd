//! Workers come, go and die, and the broker dies too, while records arrive.

use std::collections::{BTreeSet, HashMap};
use std::process::{Child, Command, Stdio};

use backstop_tests::{example, wait_until};
use tempfile::NamedTempFile;

use crate::cluster::{Cluster, Record};
use crate::workers::Group;

const RECORDS: usize = 100_000;
const WAVES: usize = 5;
const KEYS: usize = 3_000;

/// One record in ten has no key, and so retries through a topic.
fn key_of(number: usize) -> Option<usize> {
    (number % 10 != 3).then_some(number % KEYS)
}

fn fate_of(number: usize) -> &'static str {
    match fastrand::Rng::with_seed(number as u64).u8(..100) {
        0 => "poison",
        1..=5 => "flaky",
        _ => "ok",
    }
}

/// It ends with the test, since its input closes then.
struct Process(Child);

impl Process {
    fn kill(mut self) {
        assert_eq!(self.0.try_wait().unwrap(), None, "a worker ended by itself");
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }

    fn stop(mut self) {
        assert_eq!(self.0.try_wait().unwrap(), None, "a worker ended by itself");
        assert!(self.0.wait().unwrap().success());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_and_keys_keep_their_order_through_kills_rebalances_and_a_broker_restart() {
    let cluster = Cluster::alone(Default::default());
    let (group, file) = (Group::new(&cluster, 6), NamedTempFile::new().unwrap());
    let start = || {
        let mut worker = Command::new(example("kafka-storm-worker"));
        Process(worker.arg(group.url()).arg(file.path()).stdin(Stdio::piped()).spawn().unwrap())
    };
    let successes = || std::fs::read_to_string(file.path()).unwrap();
    // Each upset comes while a wave is being worked on.
    let send_wave = |wave: usize| {
        let record = |number| Record {
            key: key_of(number).map(|key| key.to_string().into()),
            value: Some(format!("{number} {}", fate_of(number)).into()),
            headers: Vec::new(),
        };
        let (first, size) = (wave * RECORDS / WAVES, RECORDS / WAVES);
        let from_byte = successes().len();
        group.produce(&(first..first + size).map(record).collect::<Vec<_>>());
        wait_until("the wave is under way", || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            successes()[from_byte..].lines().filter_map(|line| line.parse().ok()).any(|n: usize| n > first + size / 10)
        });
    };

    let (a, b) = (start(), start());
    send_wave(0);
    a.kill();
    let c = start();
    send_wave(1);
    b.stop();
    let d = start();
    send_wave(2);
    cluster.restart();
    send_wave(3);
    c.kill();
    d.kill();
    let (e, f) = (start(), start());
    send_wave(4);
    e.stop();
    group.until_drained().await;
    f.stop();

    let (mut handled, mut latest_of_key, text) = (BTreeSet::new(), HashMap::new(), successes());
    for number in text.lines().map(|line| line.parse::<usize>().unwrap()).filter(|number| handled.insert(*number)) {
        let earlier = key_of(number).and_then(|key| latest_of_key.insert(key, number));
        assert!(earlier < Some(number), "{number} first succeeded after {earlier:?}");
    }
    let letters = group.parked();
    let parked: BTreeSet<usize> =
        letters.iter().map(|value| value.split(' ').next().unwrap().parse().unwrap()).collect();
    let (poison, healthy): (BTreeSet<_>, BTreeSet<_>) = (0..RECORDS).partition(|number| fate_of(*number) == "poison");
    assert!(handled == healthy, "these were lost: {:?}", healthy.difference(&handled).take(20).collect::<Vec<_>>());
    assert_eq!(parked, poison);
    println!(
        "{} successes for {}; {} dead letters for {}",
        text.lines().count(),
        healthy.len(),
        letters.len(),
        poison.len()
    );
}
