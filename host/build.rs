//! Precompiles the stock policy.

fn main() {}
