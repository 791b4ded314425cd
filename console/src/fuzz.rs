//! What the fuzzer calls.

use backstop_dlq::Filter;

use crate::change::Change;
use crate::query::Query;

/// Reads a request's query string and JSON body. The flags that a view would show must make the same filter.
pub fn check(query: &str, body: &[u8]) {
    if let Ok(Query { filter, .. }) = Query::parse(query) {
        let mut again = Filter::default();
        filter.flags().iter().for_each(|(flag, value)| again.add_flag(flag, value).unwrap());
        assert_eq!(again, filter);
    }
    if let Ok(change) = serde_json::from_slice::<Change>(body) {
        serde_json::to_string(&change).unwrap();
    }
}
