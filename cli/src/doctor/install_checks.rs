//! Checks on how Backstop is installed in a function: its layer, its wrapper, its settings and its network.

use backstop_engine::Vars;
use backstop_lambda::Error;
use backstop_lambda::settings::{Program, is_the_wrapper};

use super::Diagnosis;
use super::Level::{Note, Problem, Warning};
use super::function::{EXEC_WRAPPER, Function};

const WRAPPER_IN_LAYER: &str = "/opt/bin/backstop-wrap";

pub(super) fn check(name: &str, function: &Function, diagnosis: &mut Diagnosis) {
    if function.has_managed_runtime() && !function.is_meant_for_backstop() {
        let found = format!("{name} does not run on Backstop: it has neither its layer nor its wrapper.");
        diagnosis.add(Note, "no-backstop", found, "To move it onto Backstop, follow docs/deploy/adopting.md.");
        return;
    }
    // A function that has answered the check event has shown what its configuration can only suggest.
    let answered = diagnosis.report_of(name).is_some();
    if function.has_managed_runtime() && !answered {
        check_layer(name, function, diagnosis);
        check_exec_wrapper(name, function, diagnosis);
    }
    check_settings(name, function, diagnosis);
    if function.in_vpc && !answered {
        diagnosis.add(
            Note,
            "in-vpc",
            format!(
                "{name} is in a VPC. Lambda's poller needs no route out of it, but Backstop does: with none to SQS, \
                 it can neither delay nor park a message."
            ),
            "Give its subnets NAT, or endpoints for SQS, Lambda, S3 and DynamoDB. `backstop doctor --invoke` tries them.",
        );
    }
}

fn check_layer(name: &str, function: &Function, diagnosis: &mut Diagnosis) {
    let is_packaged = function.exec_wrapper().is_some_and(|path| is_the_wrapper(path) && !path.starts_with("/opt/"));
    if is_packaged || function.has_layer_named_for_backstop() {
        return;
    }
    let effect = match function.is_surely_wrapped() {
        true => "it cannot start, and its messages spend their receives untried",
        false => "Backstop cannot run",
    };
    if function.layers.is_empty() {
        diagnosis.add(Problem, "missing-layer", format!("{name} has no layer, so {effect}."), "Add Backstop's layer.");
    } else {
        diagnosis.add(
            Warning,
            "missing-layer",
            format!("No layer of {name} is named for Backstop. Unless one holds backstop-wrap, {effect}."),
            "Add Backstop's layer. If it is there under another name, `backstop doctor --invoke` shows that.",
        );
    }
}

fn check_exec_wrapper(name: &str, function: &Function, diagnosis: &mut Diagnosis) {
    let set_ours = format!("Set {EXEC_WRAPPER}={WRAPPER_IN_LAYER}");
    match function.exec_wrapper() {
        Some(path) if is_the_wrapper(path) => {}
        Some(path) => diagnosis.add(
            Problem,
            "other-exec-wrapper",
            format!("{name} starts {path} in place of Backstop's wrapper, so Backstop's settings have no effect."),
            format!("{set_ours}. To keep the other wrapper too, name it in BACKSTOP_NEXT_WRAPPER."),
        ),
        None => diagnosis.add(
            Problem,
            "no-exec-wrapper",
            format!("{name} is set up for Backstop, but nothing starts its wrapper, so the handler runs without it."),
            format!("{set_ours}."),
        ),
    }
}

fn check_settings(name: &str, function: &Function, diagnosis: &mut Diagnosis) {
    // Where the program is not known, the one that the settings suit best is assumed.
    let faults = function.programs().iter().map(|&program| faults(program, function)).min_by_key(Vec::len);
    for fault in faults.into_iter().flatten() {
        let found = format!("Backstop cannot start in {name}, so messages spend their receives untried: {fault}");
        diagnosis.add(Problem, "bad-setting", found, "Correct the function's environment.");
    }
    for unknown in function.vars().unknown_names() {
        let found = format!("{name} has the variable {unknown}, which is no setting of Backstop's and has no effect.");
        diagnosis.add(
            Warning,
            "unknown-setting",
            found,
            "Rename or remove it. docs/deploy/settings.md lists the settings.",
        );
    }
}

/// A start stops at its first fault, so each is taken out in turn to find the next.
fn faults(program: Program, function: &Function) -> Vec<Error> {
    let (mut environment, mut faults) = (function.environment.clone(), Vec::new());
    while let Err(fault) = program.rehearse(&environment.iter().collect::<Vars>()) {
        let taken_out = match &fault {
            Error::Setting(wrong) => environment.remove(wrong.name),
            Error::Misspelt(misspelt) => environment.remove(&misspelt.given),
            _ => None,
        };
        faults.push(fault);
        if taken_out.is_none() {
            break;
        }
    }
    faults
}
