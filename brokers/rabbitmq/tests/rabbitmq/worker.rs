//! `backstop run --http`, and the web server that is its handler.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Child;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use backstop_tests::wait_until;
use parking_lot::Mutex;
use serde_json::json;

use crate::rig::Rig;

const RULES: &str = r#"
[[rule]]
name = "poison"
error-type = "Poison"
class = "permanent"

[[rule]]
name = "flaky"
error-type = "Flaky"
class = "transient"
tiers = ["1s", "1s", "1s"]

[[rule]]
name = "slow"
error-type = "Slow"
class = "transient"
tiers = ["11s"]

[[rule]]
name = "patient"
error-type = "Patient"
class = "transient"
tiers = ["20s"]
"#;

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) body: String,
    pub(crate) attempt: u32,
    pub(crate) at: Instant,
    pub(crate) succeeded: bool,
}

/// The type and text of an error, or None for success.
pub(crate) type Answer = Option<(&'static str, String)>;

pub(crate) fn fail(error_type: &'static str) -> Answer {
    Some((error_type, "it went wrong".into()))
}

/// Answers each message by its body and its attempt number.
pub(crate) struct Handler {
    url: String,
    pub(crate) calls: Arc<Mutex<Vec<Call>>>,
}

impl Handler {
    pub(crate) fn new(script: impl Fn(&str, u32) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let handler = Self { url: format!("http://{}/", listener.local_addr().unwrap()), calls: Arc::default() };
        let (calls, script) = (handler.calls.clone(), Arc::new(script));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (calls, script) = (calls.clone(), script.clone());
                thread::spawn(move || serve(stream, &*script, &calls));
            }
        });
        handler
    }

    pub(crate) fn calls_of(&self, body: &str) -> Vec<Call> {
        self.calls.lock().iter().filter(|call| call.body == body).cloned().collect()
    }

    pub(crate) fn handled(&self) -> Vec<String> {
        self.calls.lock().iter().filter(|call| call.succeeded).map(|call| call.body.clone()).collect()
    }

    #[track_caller]
    pub(crate) fn await_handled(&self, count: usize) {
        wait_until(&format!("{count} are handled"), || self.handled().len() >= count);
    }
}

fn serve(stream: TcpStream, script: &dyn Fn(&str, u32) -> Answer, calls: &Mutex<Vec<Call>>) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        head.make_ascii_lowercase();
        let number = |name| head.lines().find_map(|line| line.strip_prefix(name)?.parse().ok()).unwrap_or(0_u32);
        let mut body = vec![0; number("content-length: ") as usize];
        reader.read_exact(&mut body)?;
        let (body, attempt) = (String::from_utf8_lossy(&body).into_owned(), number("backstop-attempt: "));
        let answer = script(&body, attempt);
        calls.lock().push(Call { body, attempt, at: Instant::now(), succeeded: answer.is_none() });
        let (status, reply) = match answer {
            Some((error_type, message)) => (500, json!({"type": error_type, "message": message}).to_string()),
            None => (200, String::new()),
        };
        let head =
            format!("HTTP/1.1 {status} X\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n", reply.len());
        (&stream).write_all((head + &reply).as_bytes())?;
    }
}

/// Dropping it is `kill -9`.
pub(crate) struct Worker {
    child: Child,
    log: std::path::PathBuf,
}

impl Worker {
    pub(crate) fn start(rig: &Rig<'_>, url: &str, handler: &Handler) -> Self {
        Self::with_settings(rig, url, handler, &[])
    }

    pub(crate) fn with_settings(rig: &Rig<'_>, url: &str, handler: &Handler, settings: &[(&str, &str)]) -> Self {
        let (rules, log) =
            (rig.folder.path().join("rules.toml"), rig.folder.path().join(format!("{}.log", fastrand::u32(..))));
        if !rules.exists() {
            fs::write(rules, RULES).unwrap();
        }
        let output = File::create(&log).unwrap();
        let mut command = rig.command(&["run", url, "--http", &handler.url, "--policy", "rules.toml"]);
        command.envs([("BACKSTOP_QUICK_RETRIES", "0"), ("BACKSTOP_JITTER", "0")]).envs(settings.iter().copied());
        Self { child: command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap(), log }
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Stops it as an operator would.
    pub(crate) fn stop(mut self) {
        assert!(std::process::Command::new("kill").arg(self.child.id().to_string()).status().unwrap().success());
        self.child.wait().unwrap();
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if thread::panicking() {
            let log = self.log();
            eprintln!("--- the worker's log ends\n{}", &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]);
        }
    }
}
