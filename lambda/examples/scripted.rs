//! A function for tests and benchmarks, in which each message says what its handler does:
//!
//! ```json
//! {"id": "o-1", "sleep_ms": 50, "fail": {"type": "TimeoutError", "message": "timed out"}, "while": "some/file"}
//! ```
//!
//! It appends the id to the file `SCRIPTED_LOG`, if that is set, sleeps, and fails unless `while`
//! names a file that does not exist.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use backstop_lambda::{HandlerError, Json};
use serde::Deserialize;

static LOG: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::var_os("SCRIPTED_LOG").map(Into::into));

#[derive(Deserialize)]
struct Order {
    id: String,
    #[serde(default)]
    #[expect(dead_code, reason = "parsed as a real handler would")]
    lines: Vec<Line>,
    sleep_ms: Option<u64>,
    fail: Option<Fail>,
    r#while: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    sku: String,
    quantity: i64,
    price: f64,
    note: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fail {
    r#type: String,
    message: String,
}

async fn handle(Json(order): Json<Order>) -> Result<(), HandlerError> {
    if let Some(path) = &*LOG {
        OpenOptions::new().create(true).append(true).open(path)?.write_all(format!("{}\n", order.id).as_bytes())?;
    }
    if let Some(millis) = order.sleep_ms {
        tokio::time::sleep(Duration::from_millis(millis)).await;
    }
    match order.fail {
        Some(fail) if order.r#while.is_none_or(|path| path.exists()) => {
            Err(HandlerError::new(fail.r#type, fail.message))
        }
        _ => Ok(()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), backstop_lambda::Error> {
    backstop_lambda::run(handle).await
}
