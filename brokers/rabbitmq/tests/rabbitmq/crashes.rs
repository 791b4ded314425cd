//! Nothing is lost when workers and the broker are killed.

use std::collections::HashSet;

use backstop_tests::{RabbitNode, wait_until};

use crate::rig::{Rig, quorum};
use crate::worker::{Handler, Worker, fail};

/// Half of them on a classic queue, and half on a quorum queue.
const MESSAGES: usize = 50_000;

fn is_poison(number: usize) -> bool {
    number.is_multiple_of(200)
}

#[test]
fn fifty_thousand_messages_outlast_kills() {
    let node = RabbitNode::start(RabbitNode::NEW, false);
    let rig = Rig::on(&node);
    let queues = [rig.named("-classic"), rig.named("-quorum")];
    rig.declare(&queues[0], &[]);
    rig.declare(&queues[1], &[quorum()]);
    let bodies: Vec<_> = (0..MESSAGES).map(|number| number.to_string()).collect();
    queues.iter().zip(bodies.chunks(MESSAGES / 2)).for_each(|(queue, half)| rig.publish(queue, half));

    let handler = Handler::new(|body, attempt| match body.parse().unwrap() {
        number if is_poison(number) => fail("Poison"),
        number if number % 50 == 1 && attempt == 1 => fail("Flaky"),
        _ => None,
    });
    let start = || queues.each_ref().map(|queue| Worker::start(&rig, &rig.url(queue), &handler));
    let await_calls = |calls| wait_until(&format!("{calls} calls are made"), || handler.calls.lock().len() >= calls);
    for calls in [5_000, 15_000, 25_000] {
        let _killed = start();
        await_calls(calls);
    }
    let mut workers = start();
    await_calls(35_000);
    node.restart();

    let (mut missing, mut read): (HashSet<_>, _) = ((0..MESSAGES).filter(|number| !is_poison(*number)).collect(), 0);
    wait_until("every healthy message is handled", || {
        let calls = handler.calls.lock();
        for call in calls[std::mem::replace(&mut read, calls.len())..].iter().filter(|call| call.succeeded) {
            missing.remove(&call.body.parse().unwrap());
        }
        missing.is_empty()
    });
    let (rig, mut parked) = (Rig::on(&node), HashSet::new());
    wait_until("every poisoned message is parked", || {
        for dlq in queues.iter().map(|queue| format!("{queue}.dlq")) {
            parked.extend((0..rig.counts(&dlq).unwrap().0).map(|_| rig.get(&dlq).data));
        }
        parked.len() >= MESSAGES / 200
    });
    assert!(parked.iter().all(|body| is_poison(str::from_utf8(body).unwrap().parse().unwrap())));
    assert!(workers.iter_mut().all(Worker::is_running), "the workers found the broker again");
}
