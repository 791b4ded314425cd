//! One node of RabbitMQ, as `scripts/install-rabbitmq` installs it.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use crate::{Tethered, free_port, repository, wait_until};

/// Ends the whole process group when the other end of its input closes, however the tests end.
const TETHER: &str = "epmd </dev/null & rabbitmq-server </dev/null & read -r _; kill -9 0";
/// No busy waiting, and consumer timeouts that are noticed at once.
const ERLANG_OPTIONS: &str = "+sbwt none +sbwtdcpu none +sbwtdio none -rabbit channel_tick_interval 500";

/// `java`, with Spring AMQP and the programs that use it on its class path.
pub fn spring_amqp(jvm_options: &[&str]) -> Command {
    let tools = installed("spring-amqp");
    let mut java = Command::new(tools.join("java"));
    java.args(jvm_options).arg("-cp").arg(format!("{0}/classes:{0}/lib/*", tools.display()));
    java
}

fn installed(tool: &str) -> PathBuf {
    let folder = repository().join("target/tools").join(tool);
    assert!(folder.exists(), "{tool} is not installed: run scripts/install-rabbitmq");
    folder
}

/// A node on free loopback ports, with TLS.
///
/// The users `app` and `shop` may do anything, and `reader` may only read. A policy gives queues named
/// `policed-*` the dead-letter exchange `policed`, and another gives `short-WORD` a length of 50. Others give
/// `strict-*`, `twice-*` and `once-*` delivery limits of 2, 1 and 0.
pub struct RabbitNode {
    process: Mutex<Option<Child>>,
    version: &'static str,
    has_management: bool,
    folder: PathBuf,
    ports: Ports,
    _sweeper: Tethered,
}

struct Ports {
    amqp: u16,
    tls: u16,
    management: u16,
    distribution: u16,
    epmd: u16,
}

impl RabbitNode {
    /// The newer of the two versions.
    pub const NEW: &str = "4.2.5";
    /// The older.
    pub const OLD: &str = "3.13.7";
    /// Every user's.
    pub const PASSWORD: &str = "tangerine-Zq81";

    /// Returns once it serves.
    pub fn start(version: &'static str, has_management: bool) -> Self {
        let folder = tempfile::Builder::new().prefix("rabbitmq-").tempdir().expect("a folder for RabbitMQ").keep();
        let [amqp, tls, management, distribution, epmd] = std::array::from_fn(|_| free_port());
        let ports = Ports { amqp, tls, management, distribution, epmd };
        let _sweeper = Tethered::sweeping(&folder);
        let node = Self { process: Mutex::new(None), version, has_management, folder, ports, _sweeper };
        node.configure().expect("RabbitMQ's files");
        node.restart();
        node
    }

    /// The URL of its one virtual host, with `user`'s login.
    pub fn server(&self, user: &str) -> String {
        format!("amqp://{user}:{}@127.0.0.1:{}/%2f", Self::PASSWORD, self.ports.amqp)
    }

    /// The same over TLS, for `app`.
    pub fn tls_server(&self) -> String {
        format!("amqps://app:{}@127.0.0.1:{}/%2f", Self::PASSWORD, self.ports.tls)
    }

    /// A PEM file with the certificate of the authority that signed its own.
    pub fn authority(&self) -> PathBuf {
        self.folder.join("authority.pem")
    }

    /// The URL of its management API.
    pub fn management(&self) -> String {
        format!("http://127.0.0.1:{}", self.ports.management)
    }

    /// Ends it with `kill -9`. Its data stays.
    pub fn kill(&self) {
        if let Some(mut shell) = self.process.lock().take() {
            // Waiting closes its input. It fails only if the shell has already gone.
            let _ = shell.wait();
        }
    }

    /// Kills it if it is running, starts it on the same ports and data, and returns once it serves.
    pub fn restart(&self) {
        self.kill();
        let (prefix, file) = (installed(&format!("rabbitmq-{}", self.version)), |name| self.folder.join(name));
        let log = File::create(file("output")).expect("a file for the output");
        let mut shell = Command::new("sh");
        shell.args(["-c", TETHER]).process_group(0).current_dir(&self.folder).env_clear();
        shell.envs([
            ("PATH", format!("{0}/lib/rabbitmq/sbin:{0}/bin:/usr/bin:/bin", prefix.display())),
            ("LANG", "C.UTF-8".into()),
            ("ERL_EPMD_ADDRESS", "127.0.0.1".into()),
            ("ERL_EPMD_PORT", self.ports.epmd.to_string()),
            ("ERL_AFLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}".into()),
            ("RABBITMQ_NODENAME", "rabbit@localhost".into()),
            ("RABBITMQ_DIST_PORT", self.ports.distribution.to_string()),
            ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", ERLANG_OPTIONS.into()),
        ]);
        shell.envs([
            ("HOME", self.folder.clone()),
            ("RABBITMQ_CONFIG_FILE", file("rabbitmq.conf")),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", file("enabled_plugins")),
            ("RABBITMQ_MNESIA_BASE", file("data")),
            ("RABBITMQ_LOG_BASE", file("log")),
        ]);
        shell.stdin(Stdio::piped()).stdout(log.try_clone().expect("the output file")).stderr(log);
        *self.process.lock() = Some(shell.spawn().expect("a shell"));
        // On a loaded machine it takes minutes, so only silence counts as a failure.
        let (read_log, mut log) = (|| fs::read_to_string(file("output")).unwrap_or_default(), String::new());
        while !log.contains("Server startup complete") {
            assert!(!log.contains("BOOT FAILED"), "RabbitMQ did not start:\n{log}");
            wait_until("RabbitMQ's start goes on", || read_log().len() > log.len());
            log = read_log();
        }
    }

    fn configure(&self) -> anyhow::Result<()> {
        let write = |name, text: &str| fs::write(self.folder.join(name), text);
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "Test authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let (authority, key) = (CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?, KeyPair::generate()?);
        write("authority.pem", &authority.pem())?;
        write("server.pem", &CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, &authority)?.pem())?;
        write("server.key", &key.serialize_pem())?;
        write("definitions.json", &definitions().to_string())?;
        write("enabled_plugins", if self.has_management { "[rabbitmq_management]." } else { "[]." })?;

        let (Ports { amqp, tls, management, .. }, folder) = (&self.ports, self.folder.display());
        let mut lines = vec![
            format!("listeners.tcp.1 = 127.0.0.1:{amqp}"),
            format!("listeners.ssl.1 = 127.0.0.1:{tls}"),
            format!("ssl_options.certfile = {folder}/server.pem"),
            format!("ssl_options.keyfile = {folder}/server.key"),
            format!("load_definitions = {folder}/definitions.json"),
            "ssl_options.verify = verify_none\nssl_options.fail_if_no_peer_cert = false".into(),
            "distribution.listener.interface = 127.0.0.1\nlog.file = false\nlog.console = true".into(),
            "max_message_size = 16777216".into(),
        ];
        if self.has_management {
            lines.push(format!("management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {management}"));
        }
        Ok(write("rabbitmq.conf", &(lines.join("\n") + "\n"))?)
    }
}

impl Drop for RabbitNode {
    fn drop(&mut self) {
        self.kill();
    }
}

fn definitions() -> serde_json::Value {
    let user = |name, tags| json!({"name": name, "password": RabbitNode::PASSWORD, "tags": tags});
    let may = |user, change| json!({"user": user, "vhost": "/", "configure": change, "write": change, "read": ".*"});
    let policy = |name, definition| json!({"vhost": "/", "name": name, "pattern": format!("^{name}-"), "definition": definition});
    json!({
        "vhosts": [{"name": "/"}],
        "users": [user("app", "administrator"), user("shop", ""), user("reader", "")],
        "permissions": [may("app", ".*"), may("shop", ".*"), may("reader", "^$")],
        "policies": [
            policy("policed", json!({"dead-letter-exchange": "policed"})),
            policy("strict", json!({"delivery-limit": 2})),
            policy("twice", json!({"delivery-limit": 1})),
            policy("once", json!({"delivery-limit": 0})),
            json!({"vhost": "/", "name": "short", "pattern": r"^short-\w+$", "definition": {"max-length": 50}}),
        ],
    })
}
