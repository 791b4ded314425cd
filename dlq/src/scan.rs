//! Looks at every dead letter, and leaves the queue as it was.

use std::ops::ControlFlow;

use crate::reader::Reader;
use crate::{Coverage, DeadLetters, Error, Letter, Result};

impl DeadLetters {
    /// Shows each dead letter to `visit` once, until it breaks off or fails.
    ///
    /// On SQS the messages are hidden meanwhile, and shown again however the scan ends. To cut it
    /// short use [`cancelled_by`](Self::cancelled_by): if the future is dropped, they stay hidden for up to two minutes.
    pub async fn scan<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Letter) -> Result<ControlFlow<()>, E>,
    ) -> Result<Coverage, E> {
        let mut reader = Reader::open(self).await?;
        let ended_early = async {
            while let Some(letters) = reader.next().await? {
                for letter in letters {
                    if visit(letter)?.is_break() {
                        return Ok::<_, E>(true);
                    }
                }
            }
            Ok(false)
        };
        let ended_early = ended_early.await;
        let coverage = reader.finish(!matches!(ended_early, Ok(false))).await;
        ended_early.map(|_| coverage)
    }
}
