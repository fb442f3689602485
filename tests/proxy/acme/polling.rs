//! Orders that take their time. The proxy runs on the test's own thread, so a poll is over before the clock moves again.

use std::time::Duration;

use futures_util::FutureExt;
use serde_json::Value;

use super::Scene;
use super::authority::{problem, retry_after, unfinished};
use crate::rig::*;

impl Scene {
    async fn polled(hosts: &[&'static str]) -> Self {
        let scene = Self::in_mode(Mode::Replay, hosts).await;
        scene.ca.state().polled = hosts.to_vec();
        scene
    }

    /// Starts a tick, and returns once its order waits for the first poll.
    async fn begin_order(&self) {
        let before = self.ca.calls("challenge").len();
        assert!(self.rig.tick().now_or_never().is_none());
        with_timeout("a challenge", async {
            while self.ca.calls("challenge").len() == before {
                self.rig.run_until_idle().await;
            }
        })
        .await;
        self.pass(Duration::ZERO).await;
    }

    /// Moves the clock in steps of 10 seconds, without a tick.
    async fn pass(&self, span: Duration) {
        let end = self.rig.now() + span;
        loop {
            // Each call has room for a few requests.
            for _ in 0..8 {
                self.rig.run_until_idle().await;
            }
            if self.rig.now() >= end {
                return;
            }
            self.rig.advance(10 * SECOND);
        }
    }

    /// Waits for the order of [`HOST`] to end, while the clock stands still.
    async fn outcome(&self) -> Value {
        with_timeout("the order to end", async {
            loop {
                let shown = self.shown(HOST).await;
                if shown["state"] == "valid" || shown["failures"] != 0 {
                    return shown;
                }
            }
        })
        .await
    }
}

#[tokio::test]
async fn an_order_is_polled_as_the_authority_says_through_errors_and_for_minutes() {
    let (scene, mut polls) = (Scene::polled(&[HOST]).await, 0);
    scene.ca.script(move |call| {
        polls += u32::from(call.step == "order");
        match (call.step.as_str(), polls) {
            ("order", 1) => Some(retry_after(100, unfinished("pending"))),
            ("order", 2) => Some(retry_after(http_date(call.time + 3 * MINUTE), problem(503, "rateLimited", "busy"))),
            ("certificate", _) if call.time < START + 8 * MINUTE => Some(problem(502, "serverInternal", "down")),
            _ => None,
        }
    });
    scene.begin_order().await;
    scene.pass(8 * MINUTE).await;
    assert_eq!(scene.outcome().await["state"], "valid");
    let times: Vec<_> = scene.ca.calls("order").iter().map(|call| call.time.since(START).as_secs()).collect();
    assert_eq!(times, [10, 110, 290]);
}

#[tokio::test]
async fn slow_orders_hold_up_no_new_customer_and_end_after_five_minutes() {
    let mut scene = Scene::polled(&[HOST, "slow.example"]).await;
    scene.ca.script(|call| (call.step == "order").then(|| unfinished("pending")));
    scene.begin_order().await;
    scene.begin_order().await;
    scene.reload(&[HOST, "slow.example", "new.example"]).await;
    scene.rig.tick().await;
    assert_eq!(scene.ca.issued(), ["new.example"]);
    let challenge = format!("/.well-known/acme-challenge/{HOST}");
    scene.pass(290 * SECOND).await;
    assert!(scene.rig.get(&challenge).await.text().starts_with(HOST));
    scene.pass(10 * SECOND).await;
    let error = "HTTP-01 failed: the authority did not validate the host within 5 minutes";
    assert_eq!(scene.outcome().await["error"], error);
    assert_eq!(scene.rig.get(&challenge).await.status, 404);
}

#[tokio::test]
async fn the_reason_is_the_challenges_and_not_the_orders() {
    let scene = Scene::polled(&[HOST]).await;
    scene.ca.state().failing.insert(HOST.into(), "NXDOMAIN".into());
    scene.begin_order().await;
    scene.pass(10 * SECOND).await;
    assert_eq!(scene.outcome().await["error"], "HTTP-01 failed: NXDOMAIN (urn:ietf:params:acme:error:dns)");
}

#[tokio::test]
async fn an_endless_retry_after_ends_the_order_and_is_cut_to_a_week() {
    let scene = Scene::polled(&[HOST]).await;
    scene.ca.script(|call| (call.step == "order").then(|| retry_after(u64::MAX, unfinished("pending"))));
    scene.begin_order().await;
    scene.pass(10 * SECOND).await;
    assert_eq!(scene.outcome().await["next_attempt"], (scene.rig.now() + 7 * DAY).seconds());
}
