//! One node of Apache Kafka, from the jars that `scripts/install-kafka` fetches.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;

use crate::{repository, wait_until};

const CLUSTER_ID: &str = "YmFja3N0b3AtdGVzdHMtMQ";

/// Options that make a JVM start soon and take little CPU.
pub const LIGHT_JVM: [&str; 4] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"];

/// Where Kafka is installed, with links to `java` and `keytool`.
pub fn kafka_tools() -> PathBuf {
    let folder = repository().join("target/tools/kafka");
    assert!(folder.join("lib/installed").exists(), "Kafka is not installed: run scripts/install-kafka");
    folder
}

/// `java`, with Kafka, Connect, Streams and Spring Kafka on its class path.
pub fn kafka_java(jvm_options: &[&str]) -> Command {
    let tools = kafka_tools();
    let mut java = Command::new(tools.join("java"));
    java.args(jvm_options).arg("-cp").arg(format!("{0}/classes:{0}/lib/*", tools.display()));
    java
}

/// A loopback port that nothing listens on.
pub fn free_port() -> u16 {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|socket| socket.local_addr()).expect("a free port").port()
}

/// A process that is killed when this is dropped, or when this process ends in any way.
pub struct Tethered(Child);

impl Tethered {
    /// Runs the program and arguments of `command`, with its output going to the file `log`.
    pub fn spawn(command: &Command, log: &Path) -> Self {
        let log = File::create(log).expect("a file for the output");
        let mut shell = Self::shell(r#""$@" </dev/null & read -r _; kill -9 $!; wait"#);
        shell.arg(command.get_program()).args(command.get_args());
        Self(shell.stdout(log.try_clone().expect("the output file")).stderr(log).spawn().expect("a shell"))
    }

    /// Deletes `folder` at the end, even if it belongs to a static, which is never dropped.
    pub(crate) fn sweeping(folder: &Path) -> Self {
        // The pause lets the node die first.
        let mut shell = Self::shell(r#"read -r _; sleep 0.3; rm -rf "$1""#);
        Self(shell.arg(folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("a shell"))
    }

    /// The script's `read` returns when the other end of its input closes.
    fn shell(script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("trap '' INT; {script}"), "sh"]).stdin(Stdio::piped());
        shell
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        // Waiting closes its input. It fails only if the shell has already gone.
        let _ = self.0.wait();
    }
}

/// What sets a node apart from the plain one.
#[derive(Clone, Debug, Default)]
pub struct KafkaOptions {
    /// More listeners, each a name and a security protocol.
    pub listeners: Vec<(&'static str, &'static str)>,
    /// More lines for `server.properties`. They win over the usual ones.
    pub properties: String,
    /// More arguments for `kafka-storage format`, such as `--add-scram`.
    pub format_arguments: Vec<String>,
    /// Lets the JVM optimise as it would in production.
    pub full_speed: bool,
}

/// A broker that is its own controller, on free loopback ports.
pub struct KafkaNode {
    process: Mutex<Option<Tethered>>,
    ports: Vec<(&'static str, u16)>,
    folder: PathBuf,
    full_speed: bool,
    _sweeper: Tethered,
}

impl KafkaNode {
    /// Returns once it serves.
    pub fn start(options: KafkaOptions) -> Self {
        let folder = tempfile::Builder::new().prefix("kafka-").tempdir().expect("a folder for Kafka").keep();
        let listeners = [&[("PLAINTEXT", "PLAINTEXT"), ("CONTROLLER", "PLAINTEXT")], &options.listeners[..]].concat();
        let node = Self {
            process: Mutex::new(None),
            ports: listeners.iter().map(|(name, _)| (*name, free_port())).collect(),
            _sweeper: Tethered::sweeping(&folder),
            folder,
            full_speed: options.full_speed,
        };
        std::fs::write(node.properties_file(), node.properties(&listeners) + &options.properties).expect("a file");

        let mut format = kafka_java(&LIGHT_JVM);
        format.args(["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config"]);
        let formatted = format.arg(node.properties_file()).args(&options.format_arguments).output().expect("Java");
        assert!(formatted.status.success(), "Kafka's storage was not formatted: {formatted:?}");
        node.restart();
        node
    }

    /// `HOST:PORT` of the plain listener.
    pub fn servers(&self) -> String {
        self.listener("PLAINTEXT")
    }

    /// `HOST:PORT` of the listener with this name.
    pub fn listener(&self, name: &str) -> String {
        let (_, port) = self.ports.iter().find(|(known, _)| *known == name).expect("a listener of that name");
        format!("127.0.0.1:{port}")
    }

    /// Ends it with `kill -9`. Its data stays.
    pub fn kill(&self) {
        self.process.lock().take();
    }

    /// Kills it if it is running, starts it on the same ports and data, and returns once it serves.
    pub fn restart(&self) {
        self.kill();
        let mut java = kafka_java(if self.full_speed { &["-Xmx1g"] } else { &LIGHT_JVM });
        java.arg("kafka.Kafka").arg(self.properties_file());
        *self.process.lock() = Some(Tethered::spawn(&java, &self.folder.join("output")));
        wait_until("Kafka has started", || {
            let log = self.log();
            assert!(!log.contains("Exiting Kafka"), "Kafka did not start:\n{log}");
            log.contains("Kafka Server started")
        });
    }

    /// What it has logged since it last started.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.folder.join("output")).expect("Kafka's log")).into_owned()
    }

    fn properties_file(&self) -> PathBuf {
        self.folder.join("server.properties")
    }

    fn properties(&self, listeners: &[(&str, &str)]) -> String {
        let addresses: Vec<_> = listeners.iter().map(|(name, _)| format!("{name}://{}", self.listener(name))).collect();
        let protocols: Vec<_> = listeners.iter().map(|(name, protocol)| format!("{name}:{protocol}")).collect();
        let (addresses, protocols) = (addresses.join(","), protocols.join(","));
        let (controller, data) = (self.listener("CONTROLLER"), self.folder.join("data"));
        format!(
            "process.roles=broker,controller
            node.id=1
            listeners={addresses}
            listener.security.protocol.map={protocols}
            controller.listener.names=CONTROLLER
            controller.quorum.voters=1@{controller}
            log.dirs={}
            auto.create.topics.enable=false
            offsets.topic.replication.factor=1
            offsets.topic.num.partitions=1
            transaction.state.log.replication.factor=1
            transaction.state.log.min.isr=1
            transaction.state.log.num.partitions=1
            group.initial.rebalance.delay.ms=0
            group.min.session.timeout.ms=1000
            log.cleaner.dedupe.buffer.size=4194304
            log.index.size.max.bytes=1048576
            ",
            data.display()
        )
    }
}
