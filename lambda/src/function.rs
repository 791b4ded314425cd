//! A Rust handler on the Lambda runtime.

use std::collections::HashMap;
use std::sync::Arc;

use backstop_driver::{Handler, vars_from_env};
use backstop_engine::{IdempotencyKey, Settings, Timestamp};
use bytes::Bytes;
use lambda_runtime::{Diagnostic, LambdaEvent, LambdaInvocation, Runtime, service_fn};
use parking_lot::Mutex;
use tower::util::MapRequestLayer;
use tracing::Instrument;
use tracing::level_filters::LevelFilter;

use crate::adapter::{Adapter, Event, Invocation, InvokeError};
use crate::settings::Program;
use crate::threads::Threads;
use crate::{Error, HandlerError, Input, logging, typed};

const RUNTIME_VARIABLES: [&str; 4] = [
    "AWS_LAMBDA_RUNTIME_API",
    "AWS_LAMBDA_FUNCTION_NAME",
    "AWS_LAMBDA_FUNCTION_VERSION",
    "AWS_LAMBDA_FUNCTION_MEMORY_SIZE",
];

/// Serves Lambda invocations with `handle`, which gets one message at a time. See [`Input`].
pub async fn run<F, I, Work, E>(handle: F) -> Result<(), Error>
where
    F: Fn(I) -> Work + Send + Sync + 'static,
    I: Input + Send,
    Work: Future<Output = Result<(), E>> + Send,
    E: Into<HandlerError>,
{
    Function::new(handle).run().await
}

/// A handler with settings made in code. `BACKSTOP_*` variables override them.
///
/// ```no_run
/// # use backstop_lambda::{Function, HandlerError, IdempotencyKey};
/// # async fn handle(_: String) -> Result<(), HandlerError> { Ok(()) }
/// # async fn serve() -> Result<(), backstop_lambda::Error> {
/// Function::new(handle)
///     .idempotent(IdempotencyKey::Field("order.id".into()))
///     .configure(|settings| settings.concurrency = 4)
///     .run()
///     .await
/// # }
/// ```
pub struct Function {
    pub(crate) handler: Arc<dyn Handler>,
    pub(crate) settings: Settings,
    is_configured: bool,
}

impl Function {
    /// `handle` gets one message at a time. See [`Input`].
    pub fn new<F, I, Work, E>(handle: F) -> Self
    where
        F: Fn(I) -> Work + Send + Sync + 'static,
        I: Input + Send,
        Work: Future<Output = Result<(), E>> + Send,
        E: Into<HandlerError>,
    {
        Self { handler: typed::handler(handle), settings: Settings::default(), is_configured: false }
    }

    /// Skips a message whose key has been handled. Needs `BACKSTOP_STATE_TABLE`.
    #[must_use]
    pub fn idempotent(mut self, key: IdempotencyKey) -> Self {
        self.settings.idempotency = Some(key);
        self
    }

    /// Changes any of the settings.
    #[must_use]
    pub fn configure(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        Self { is_configured: true, ..self }
    }

    #[doc(hidden)]
    pub fn is_configured(&self) -> bool {
        self.is_configured
    }

    #[doc(hidden)]
    pub fn into_parts(self) -> (Arc<dyn Handler>, Settings) {
        (self.handler, self.settings)
    }

    /// Serves invocations until Lambda stops the process.
    pub async fn run(self) -> Result<(), Error> {
        if let Some(unset) = RUNTIME_VARIABLES.into_iter().find(|name| std::env::var_os(name).is_none()) {
            return Err(Error::NotInLambda(unset));
        }
        keep_freed_memory();
        let vars = vars_from_env();
        logging::init(&vars, LevelFilter::INFO, std::io::stdout)?;
        Program::RustFunction.start_with(&vars)?;
        let no_threads = |error: std::io::Error| Error::Runtime(error.into());
        let threads = Threads::start(std::env::var_os("AWS_LAMBDA_MAX_CONCURRENCY").is_none()).map_err(no_threads)?;
        let adapter =
            Arc::new(Adapter::from_vars(self.settings, &vars, |driver| driver.lane_threads(threads.clone()))?);

        // The runtime would parse the event into owned values, slowly and with no word on what an
        // SQS event is. So its bytes go around the runtime's parser, by request id.
        let payloads = Arc::new(Mutex::new(HashMap::<String, Bytes>::new()));
        let set_aside = MapRequestLayer::new({
            let payloads = payloads.clone();
            move |mut invocation: LambdaInvocation| {
                let payload = std::mem::replace(&mut invocation.body, Bytes::from_static(b"null"));
                payloads.lock().insert(invocation.context.request_id.clone(), payload);
                invocation
            }
        });
        let handler = self.handler;
        let serve = service_fn(move |LambdaEvent { context, payload: () }| {
            let payload = payloads.lock().remove(&context.request_id).unwrap_or_default();
            let (adapter, handler) = (adapter.clone(), handler.clone());
            let span = tracing::info_span!("invocation", request_id = context.request_id);
            let invocation = Invocation {
                deadline: Timestamp::from_millis(context.deadline),
                function_arn: context.invoked_function_arn,
            };
            async move {
                let event = Event::parse(&payload, adapter.driver().clock().now())?;
                drop(payload);
                Ok::<_, Diagnostic>(adapter.invoke(event, &invocation, handler).await?)
            }
            .instrument(span)
        });
        let runtime = Runtime::new(serve).layer(set_aside).run_concurrent();
        threads.serve(runtime).await.map_err(no_threads)?.map_err(Error::Runtime)
    }
}

/// glibc gives a large batch's memory back to the system, only to fault it in again for the next.
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for threshold in [nix::libc::M_TRIM_THRESHOLD, nix::libc::M_MMAP_THRESHOLD] {
        // SAFETY: it takes two integers, and only tunes the allocator.
        unsafe { nix::libc::mallopt(threshold, 16 << 20) };
    }
}

impl From<InvokeError> for Diagnostic {
    fn from(error: InvokeError) -> Self {
        Self { error_type: error.error_type().into(), error_message: error.to_string() }
    }
}
