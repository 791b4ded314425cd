//! The other tests rely on these properties of the cluster.

use std::net::TcpStream;

use crate::cluster::{Cluster, Record};

#[test]
fn a_killed_broker_comes_back_with_its_records() {
    let cluster = Cluster::alone(Default::default());
    let topic = cluster.topic("kept", 2, &[]);
    let record = Record { key: Some(b"k".into()), value: None, headers: vec![("h".into(), None)] };
    cluster.produce(&topic, [&record]);
    cluster.kill();
    assert!(TcpStream::connect(cluster.servers()).is_err());
    cluster.restart();
    assert_eq!(cluster.records(&topic), [record]);
}

#[test]
fn tests_that_share_a_broker_get_topics_of_their_own() {
    let cluster = Cluster::shared();
    let (first, second) = (cluster.topic("same", 1, &[]), cluster.topic("same", 1, &[]));
    cluster.produce(&first, [&Record::new("k", "v")]);
    assert_eq!(cluster.records(&second), []);
    assert!(cluster.topics().contains(&first));
    assert_eq!(cluster.url(&first, "g"), format!("kafka://{}/{first}?group=g", cluster.servers()));
}
