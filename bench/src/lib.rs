//! Benchmarks of Backstop beside its peers.
