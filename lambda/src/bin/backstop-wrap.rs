//! `backstop-wrap COMMAND…` runs COMMAND as the Lambda runtime behind Backstop.

use std::process::ExitCode;

const USAGE: &str = "\
Usage: backstop-wrap COMMAND...

Runs COMMAND as a Lambda runtime, and gives its handler Backstop's retries and dead letters.

On a managed runtime, add the layer and set AWS_LAMBDA_EXEC_WRAPPER=/opt/bin/backstop-wrap.
In a container image, put it first in ENTRYPOINT.
On your own machine, use: backstop run --lambda app.handler";

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let command: Vec<_> = std::env::args_os().skip(1).collect();
    let in_lambda = std::env::var("AWS_LAMBDA_RUNTIME_API").ok();
    match (command.first().map(|word| word.to_str()), in_lambda) {
        (Some(Some("--help" | "-h")), _) => println!("{USAGE}"),
        (Some(Some("--version" | "-V")), _) => println!("backstop-wrap {}", env!("CARGO_PKG_VERSION")),
        (None, _) => return wrong_usage("no COMMAND was given"),
        (_, None) => return wrong_usage("AWS_LAMBDA_RUNTIME_API is not set, so this is not Lambda"),
        (_, Some(api)) => return backstop_lambda::wrap::serve(&api, command).await,
    }
    ExitCode::SUCCESS
}

fn wrong_usage(problem: &str) -> ExitCode {
    eprintln!("error: {problem}\n\n{USAGE}");
    ExitCode::from(2)
}
