//! The automatic redrive.

use std::time::Duration;

use backstop_dlq::{AutomaticRedrive, CancellationToken, Progress};
use backstop_host::{Policy, STOCK_WASM, with_settings};
use tokio::time::{sleep, timeout};

use super::dead_letters::{LEDGER, with_two_causes};
use crate::Fixture;
use crate::policy::{SHORT_WAIT, fail};

const PATIENCE: Duration = Duration::from_mins(4);

fn choosing_the_ledger(version: u32) -> Policy {
    let rules =
        format!("version = '{version}'\n[[redrive]]\nname = 'fixed'\nerror-type = '{LEDGER}'\naction = 'redrive'");
    let compiled = backstop_rules::compile(&rules).expect("the rules are sound");
    Policy::load(&with_settings(STOCK_WASM, &compiled).expect("they fit")).expect("the policy loads")
}

/// Takes one step, whenever it is due, which does something.
async fn next(redrive: &AutomaticRedrive, policy: &Policy) -> Progress {
    let stepping = async {
        loop {
            match redrive.step(policy, &CancellationToken::new()).await.expect("a step succeeds") {
                Progress::Waiting => sleep(SHORT_WAIT / 4).await,
                progress => return progress,
            }
        }
    };
    timeout(PATIENCE, stepping).await.expect("the wave settles")
}

/// It sees what comes back, and once nothing does it replays exactly what the filter chooses.
pub async fn an_automatic_redrive_stops_at_returns_and_widens_after_a_fix<F: Fixture>() {
    let rig = with_two_causes::<F>().await;
    let mut redrive = rig.automatic_redrive().await;
    redrive.settings.interval = SHORT_WAIT;
    let consumer = rig.consume(|_, call| if call == 1 { fail(LEDGER) } else { Ok(()) });

    let too_early = choosing_the_ledger(1);
    for tried in 1..=3 {
        let progress = next(&redrive, &too_early).await;
        assert!(matches!(progress, Progress::Replayed { count: 1, .. }), "{progress:?}");
        consumer.until("it is parked again", |record| record.parked == tried).await;
    }
    let progress = next(&redrive, &too_early).await;
    assert!(matches!(progress, Progress::Stopped { came_back: 3, .. }), "{progress:?}");

    let after_the_fix = choosing_the_ledger(2);
    for (size, handled) in [(1, 1), (2, 3)] {
        let progress = next(&redrive, &after_the_fix).await;
        assert!(matches!(progress, Progress::Replayed { count, .. } if count == size), "{progress:?}");
        consumer.until("the wave is handled", |record| record.handled().len() == handled).await;
    }
    let progress = next(&redrive, &after_the_fix).await;
    assert!(matches!(progress, Progress::Finished { replayed: 3, .. }), "{progress:?}");
    assert_eq!(consumer.stop().await.names(), ["l1", "l1", "l2", "l2", "l3", "l3"]);
    assert_eq!(rig.parked_names().await, ["k1", "k2"]);
}
