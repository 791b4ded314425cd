//! Inspect and replay dead letters safely.
