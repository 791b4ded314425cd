//! `backstop policy`: write, test and release policies.

mod build;
mod build_code;
mod diff;
mod explain;
mod inspect;
mod keys;
mod new;
mod publish;
mod records;
pub(crate) mod source;
mod test;
mod versions;

use anyhow::Result;

use crate::Globals;
use crate::output::Status;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    New(new::Args),
    Build(build::Args),
    Test(test::Args),
    Explain(Box<explain::Args>),
    Inspect(inspect::Args),
    Diff(diff::Args),
    Publish(publish::Args),
    History(versions::HistoryArgs),
    Rollback(versions::RollbackArgs),
    Keygen(keys::KeygenArgs),
    Sign(keys::SignArgs),
}

pub(crate) async fn run(command: Command, globals: &Globals) -> Result<Status> {
    match command {
        Command::New(args) => new::run(args, globals),
        Command::Build(args) => build::run(args, globals),
        Command::Test(args) => test::run(args, globals).await,
        Command::Explain(args) => explain::run(*args, globals).await,
        Command::Inspect(args) => inspect::run(args, globals).await,
        Command::Diff(args) => diff::run(args, globals).await,
        Command::Publish(args) => publish::run(args, globals).await,
        Command::History(args) => versions::history(args, globals).await,
        Command::Rollback(args) => versions::rollback(args, globals).await,
        Command::Keygen(args) => keys::keygen(&args, globals),
        Command::Sign(args) => keys::sign(&args, globals),
    }
}
