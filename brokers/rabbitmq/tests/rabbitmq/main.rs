//! Backstop against real RabbitMQ nodes, which `scripts/install-rabbitmq` installs.

mod conformance;
mod crashes;
mod dead_letter_queues;
mod delivery_limits;
mod fidelity;
mod foreign;
mod logins;
mod looks;
mod outages;
mod retries;
mod rig;
mod worker;
