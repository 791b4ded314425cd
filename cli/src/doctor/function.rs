//! A function's configuration, and what it shows of Backstop.

use std::collections::BTreeMap;

use aws_sdk_lambda::operation::get_function_configuration::GetFunctionConfigurationOutput;
use backstop_engine::Vars;
use backstop_lambda::settings::{Program, is_the_wrapper};

pub(super) const EXEC_WRAPPER: &str = "AWS_LAMBDA_EXEC_WRAPPER";

/// How a function is set up.
pub(super) struct Function {
    /// None for a container image.
    runtime: Option<String>,
    /// The version that the mapping's name or alias leads to.
    pub(super) version: Option<String>,
    pub(super) layers: Vec<String>,
    pub(super) in_vpc: bool,
    pub(super) environment: BTreeMap<String, String>,
}

impl Function {
    /// Fails if its environment cannot be read, as when its key is refused.
    pub(super) fn read(configuration: GetFunctionConfigurationOutput) -> Result<Self, String> {
        let environment = configuration.environment();
        if let Some(error) = environment.and_then(|environment| environment.error()) {
            return Err(error.message().unwrap_or_default().into());
        }
        let variables = environment.and_then(|environment| environment.variables.clone());
        Ok(Self {
            runtime: configuration.runtime().map(|runtime| runtime.as_str().into()),
            version: configuration.version().map(Into::into),
            layers: configuration.layers().iter().filter_map(|layer| Some(layer.arn()?.into())).collect(),
            in_vpc: configuration.vpc_config().is_some_and(|vpc| !vpc.subnet_ids().is_empty()),
            environment: variables.into_iter().flatten().collect(),
        })
    }

    pub(super) fn vars(&self) -> Vars {
        self.environment.iter().collect()
    }

    /// Whether AWS supplies the runtime. Otherwise Backstop, if it is there, is somewhere in the function's code.
    pub(super) fn has_managed_runtime(&self) -> bool {
        self.runtime.as_ref().is_some_and(|runtime| !runtime.starts_with("provided"))
    }

    pub(super) fn exec_wrapper(&self) -> Option<&str> {
        self.environment.get(EXEC_WRAPPER).map(|path| path.trim()).filter(|path| !path.is_empty())
    }

    /// Whether no event can reach the handler except through `backstop-wrap`.
    pub(super) fn is_surely_wrapped(&self) -> bool {
        self.has_managed_runtime() && self.exec_wrapper().is_some_and(is_the_wrapper)
    }

    pub(super) fn has_layer_named_for_backstop(&self) -> bool {
        self.layers.iter().any(|arn| arn.to_lowercase().contains("backstop"))
    }

    /// Whether anything shows that someone meant it to run on Backstop.
    pub(super) fn is_meant_for_backstop(&self) -> bool {
        let names_backstop = self.exec_wrapper().is_some_and(|path| path.to_lowercase().contains("backstop"));
        names_backstop || self.has_layer_named_for_backstop() || self.vars().mentions_backstop()
    }

    /// The programs that may be reading its settings.
    pub(super) fn programs(&self) -> &'static [Program] {
        if self.has_managed_runtime() { &[Program::Wrapper] } else { &[Program::RustFunction, Program::Wrapper] }
    }
}
