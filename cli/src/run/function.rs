//! A handler that is a Lambda function in Python or Node.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use backstop_engine::{Settings, Vars};
use backstop_lambda::wrap::{LocalFunction, Mode};

/// Stand-ins for AWS's runtime clients, which need a C++ build on most machines.
const PYTHON_RUNTIME: &str = include_str!("runtimes/python.py");
const NODE_RUNTIME: &str = include_str!("runtimes/node.mjs");

/// Starts `runtime`, or one that suits the handler's file if that is empty.
pub(super) async fn start(
    handler: &str,
    runtime: &[OsString],
    batch_size: Option<usize>,
    settings: &Settings,
    vars: &Vars,
    divert_output: bool,
) -> Result<LocalFunction> {
    let line = if runtime.is_empty() { runtime_for(handler)? } else { runtime.to_vec() };
    let (handler, root) = (handler.to_owned(), std::env::current_dir()?);
    let command = move || {
        let mut command = Command::new(&line[0]);
        command.args(&line[1..]).env("_HANDLER", &handler).env("LAMBDA_TASK_ROOT", &root);
        if divert_output {
            command.stdout(std::io::stderr());
        }
        command
    };
    let timeout = settings.handler_timeout.unwrap_or_default();
    let starting = LocalFunction::start(command, Mode::from_vars(vars)?, batch_size, settings);
    let patience = timeout.max(std::time::Duration::from_mins(1));
    let started = tokio::time::timeout(patience, starting).await.ok();
    Ok(started.context("the runtime never asked for an event: is COMMAND a Lambda runtime client?")??)
}

fn runtime_for(handler: &str) -> Result<Vec<OsString>> {
    let (folder, name) = handler.split_at(handler.rfind('/').map_or(0, |slash| slash + 1));
    // Python's module ends at the last dot, and Node's at the first.
    let (Some((package, _)), Some((module, _))) = (name.rsplit_once('.'), name.split_once('.')) else {
        bail!("--lambda takes FILE.FUNCTION, as Lambda's handler setting does, such as app.handler; not {handler}");
    };
    if Path::new(handler).is_file() {
        bail!("--lambda takes the function's name in place of the file's ending, such as {folder}{module}.handler");
    }
    let package = format!("{folder}{}", package.replace('.', "/"));
    let exists = |path: &String| Path::new(path).is_file();
    if [format!("{package}.py"), format!("{package}/__init__.py")].iter().any(exists) {
        return Ok(["python3", "-u", "-c", PYTHON_RUNTIME].map(Into::into).into());
    }
    let Some(file) = ["js", "mjs", "cjs"].map(|ending| format!("{folder}{module}.{ending}")).into_iter().find(exists)
    else {
        bail!(
            "found neither {package}.py nor {folder}{module}.js, .mjs or .cjs: \
             run this in the function's folder, or give its runtime after --"
        );
    };
    Ok(["node", "--input-type=module", "--eval", NODE_RUNTIME, "--", &file].map(Into::into).into())
}

#[async_trait]
impl super::Work for LocalFunction {
    fn kill_all(&self) {
        self.kill();
    }

    async fn broken(&self) -> anyhow::Error {
        anyhow::Error::new(LocalFunction::broken(self).await)
            .context("the runtime did not start again (if only one copy can run, use --concurrency 1)")
    }
}
