//! Rides out a throttle or a blip, which should not end an hour's run.

use std::sync::Arc;
use std::time::Duration;

use backstop_driver::{Entries, Error};

/// On top of the client's own retries.
pub(crate) const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

/// Calls with all of `items`, and again with those that met an unavailable service.
pub(crate) async fn persistently<T: Clone, F>(items: Vec<T>, call: impl Fn(Arc<[T]>) -> F) -> Entries
where
    F: Future<Output = Entries>,
{
    let items: Arc<[T]> = items.into();
    let mut results = call(items.clone()).await;
    for pause in PAUSES {
        let places: Vec<_> =
            (0..items.len()).filter(|place| matches!(results[*place], Err(Error::Unavailable(_)))).collect();
        if places.is_empty() {
            break;
        }
        tokio::time::sleep(pause).await;
        let again = call(places.iter().map(|place| items[*place].clone()).collect()).await;
        for (place, result) in places.into_iter().zip(again) {
            results[place] = result;
        }
    }
    results
}
