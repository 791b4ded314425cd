//! End-to-end tests of Backstop, and the servers they run against.
