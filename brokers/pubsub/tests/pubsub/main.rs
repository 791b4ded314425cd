//! Pub/Sub against a strict model of the service. `scripts/test-pubsub-emulator` runs the tests in
//! `anywhere` again, against Google's emulator.

mod anywhere;
mod doctor;
mod leases;
mod login;
mod model;
mod permissions;
mod rig;
mod worker;
