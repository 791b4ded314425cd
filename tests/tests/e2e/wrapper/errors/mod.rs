//! What a dead letter and a policy learn of an error, from real libraries under AWS's own runtime clients.

mod batches;
mod compiled;
mod libraries;
mod unchanged;

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;

use backstop_engine::Failure;
use backstop_tests::{backstop, command, no_aws};

use super::*;

/// The first rule finds a Python error by its full name. The second parks all others, so that they can be read.
const RULES: &str = "
[[rule]]
name = 'by-full-name'
error-type = 'shop.LedgerClosed'
class = 'permanent'

[[rule]]
name = 'any'
class = 'permanent'
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Client {
    Python,
    /// The client of Lambda's Node.js 18 to 22, which takes callbacks and reports what nothing caught.
    Node3,
    /// The client of Node.js 24.
    Node4,
}

impl Client {
    const ALL: [Self; 3] = [Self::Python, Self::Node3, Self::Node4];

    fn language(self) -> Language {
        if self == Self::Python { Language::Python } else { Language::Node }
    }
}

/// A queue, and a function's folder with the fixtures and their libraries.
struct Shop {
    scene: Scene,
    client: Client,
    root: PathBuf,
}

impl Shop {
    fn new(client: Client) -> Self {
        let scene = Scene::standard();
        let (folder, root) = (scene.folder.path(), scene.folder.path().join("task"));
        let fixtures = repository().join("tests/fixtures/errors").join(client.language().folder());
        succeed(Command::new("cp").arg("-R").args([&fixtures, &root]));
        symlink(peers().join("node/node_modules"), folder.join("node_modules")).unwrap();
        symlink(peers().join("errors-node/node_modules"), root.join("node_modules")).unwrap();
        std::fs::write(folder.join("rules.toml"), RULES).unwrap();
        succeed(backstop(no_aws()).current_dir(folder).args(["policy", "build", "rules.toml", "-o", "policy.wasm"]));
        Self { scene, client, root }
    }

    /// The client, behind `wrapper` if there is one.
    fn command(&self, wrapper: Option<PathBuf>, handler: &str) -> Command {
        let mut line = self.client.language().runtime(&peers(), handler);
        if self.client == Client::Node3 {
            line.splice(1.., [peers().join("errors-node/node_modules/ric3/bin/index.mjs").into(), handler.into()]);
        }
        line.splice(..0, wrapper.map(Into::into));
        let mut command = command(&line[0], self.scene.front.endpoint());
        command.args(&line[1..]).current_dir(&self.root).env("LAMBDA_TASK_ROOT", &self.root).env("_HANDLER", handler);
        command.env_remove("PYTHONPATH").env_remove("NODE_OPTIONS");
        self.configure(&mut command);
        command
    }

    /// Has it park every failure at once.
    fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("BACKSTOP_POLICY", self.scene.folder.path().join("policy.wasm"));
        command.envs([("BACKSTOP_POLICY_TIMEOUT", "1m"), ("BACKSTOP_GUARD", "false"), ("BACKSTOP_MODE", "record")])
    }

    fn wrapped(&self, handler: &str) -> Command {
        self.command(Some(binary("backstop-wrap")), handler)
    }

    /// Sends the bodies, delivers until none is left, and gives the error of each dead letter by its body.
    fn errors(&self, command: &mut Command, bodies: &[&str]) -> BTreeMap<String, Failure> {
        let function = Function::start(command);
        self.scene.send(bodies);
        for _ in 0..10 {
            let Some(wait) = self.scene.front.sqs().ready_in(&self.scene.queue) else { break };
            self.scene.front.sqs().skip(wait);
            self.scene.deliver(&function);
        }
        self.parked()
    }

    fn parked(&self) -> BTreeMap<String, Failure> {
        let letters = self.scene.front.sqs().peek(&self.scene.dlq).into_iter();
        let body_and_error = |letter: Message| (letter.body().to_owned(), letter.context.unwrap().error.unwrap());
        letters.map(|stored| body_and_error(Message::open("dlq", stored.delivery))).collect()
    }
}

#[track_caller]
fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

fn cause_types(error: &Failure) -> Vec<&str> {
    error.causes.iter().map(|cause| cause.error_type.as_str()).collect()
}

/// Checks that the shop's handlers failed on these bodies alone, and that each has its own whole error.
#[track_caller]
fn assert_whole(errors: &BTreeMap<String, Failure>, bodies: &[&str]) {
    assert_eq!(errors.keys().collect::<Vec<_>>(), bodies);
    for (body, error) in errors {
        assert_eq!((&*error.error_type, &error.message, error.status), ("LedgerClosed", body, Some(503)), "{error:?}");
        assert!(matches!(&error.causes[..], [cause] if cause.message.contains("night")), "{error:?}");
    }
}
