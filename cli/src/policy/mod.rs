//! `backstop policy`.

mod build;
mod build_code;
mod new;

use anyhow::Result;

use crate::Globals;
use crate::output::Status;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    New(new::Args),
    Build(build::Args),
}

pub(crate) async fn run(command: Command, globals: &Globals) -> Result<Status> {
    match command {
        Command::New(args) => new::run(args, globals),
        Command::Build(args) => build::run(args, globals),
    }
}
