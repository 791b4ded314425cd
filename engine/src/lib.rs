//! Backstop's retry and dead-letter decisions, free of I/O.
