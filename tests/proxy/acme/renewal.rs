//! Renewal by the authority's suggestion (RFC 9773), or else by the certificate's lifetime.

use super::Scene;
use super::authority::{Reply, problem, reply, retry_after, window};
use crate::rig::*;

type Answer = fn(Time) -> Reply;

/// A scene in which [`HOST`] has a certificate, and the authority has given `answer` about it.
async fn answering(answer: Answer) -> Scene {
    let scene = Scene::new(&[HOST]).await;
    scene.ca.script(move |call| (call.step == "renewal-info" && call.serial == Some(1)).then(|| answer(call.time)));
    scene.run(4).await;
    assert_eq!(scene.ca.calls("renewal-info").len(), 1);
    scene
}

#[tokio::test]
async fn each_certificate_is_renewed_at_a_time_of_its_own_in_the_window_and_is_named_as_replaced() {
    let (start, end) = (START + 32 * DAY, START + 34 * DAY);
    let mut scene = Scene::new(&[HOST, "ann.example"]).await;
    scene.ca.script(move |call| (call.step == "renewal-info" && call.serial <= Some(2)).then(|| window(start, end)));
    scene.run(5).await;
    let mut times = [scene.time(HOST, "renewal").await, scene.time("ann.example", "renewal").await];
    scene.rig.restart().await;
    scene.run(1).await;
    assert_eq!(scene.time(HOST, "renewal").await, times[0]);
    times.sort();
    assert!(start <= times[0] && times[0] + MINUTE < times[1] && times[1] < end);
    scene.skip_to(times[0] - 10 * SECOND).await;
    assert_eq!(scene.orders(), 2);
    scene.skip_to(times[0] + SECOND).await;
    assert_eq!(scene.ca.issued().len(), 3);
    assert!(scene.ca.calls("new-order")[2].serial.is_some());
}

#[tokio::test]
async fn the_authority_is_asked_again_as_it_says_within_a_minute_and_a_day() {
    fn later() -> Reply {
        window(START + 30 * DAY, START + 31 * DAY)
    }
    let cases: [(Answer, _); 7] = [
        (|_| retry_after(7200, later()), 2 * HOUR),
        (|now| retry_after(http_date(now + HOUR), later()), HOUR),
        (|_| retry_after(0, later()), MINUTE),
        (|_| retry_after(u64::MAX, later()), DAY),
        (|_| later(), 6 * HOUR),
        (|_| problem(500, "serverInternal", "oops"), MINUTE),
        (|_| retry_after(900, problem(503, "rateLimited", "busy")), 15 * MINUTE),
    ];
    for (answer, interval) in cases {
        let scene = answering(answer).await;
        let next = scene.ca.calls("renewal-info")[0].time + interval;
        scene.skip_to(next - 4 * SECOND).await;
        assert_eq!(scene.ca.calls("renewal-info").len(), 1, "{interval:?}");
        scene.run(2).await;
        assert_eq!(scene.ca.calls("renewal-info").len(), 2, "{interval:?}");
    }
}

#[tokio::test]
async fn a_window_that_moves_into_the_past_renews_at_once_but_not_without_end() {
    let scene = answering(|_| window(START + 30 * DAY, START + 31 * DAY)).await;
    scene.ca.script(|call| (call.step == "renewal-info").then(|| window(START - DAY, START - HOUR)));
    scene.skip_to(START + 7 * HOUR).await;
    assert_eq!(scene.ca.issued().len(), 2);
    scene.steps(60, MINUTE).await;
    assert_eq!(scene.ca.issued().len(), 5);
}

#[tokio::test]
async fn a_bad_answer_leaves_the_lifetime_to_decide_and_a_late_window_is_not_waited_for() {
    let cases: [(Answer, _); 4] = [
        (|_| problem(404, "malformed", "unknown"), 15 * DAY),
        (|_| reply(serde_json::json!({"suggestedWindow": {"start": "soon", "end": "later"}})), 15 * DAY),
        (|now| window(now, now - HOUR), 15 * DAY),
        (|_| window(START + 50 * DAY, START + 51 * DAY), 45 * DAY / 10),
    ];
    for (answer, left) in cases {
        let scene = answering(answer).await;
        assert_eq!(scene.time(HOST, "not_after").await - left, scene.time(HOST, "renewal").await);
    }
}

#[tokio::test]
async fn without_ari_a_third_of_the_life_is_left_at_renewal_or_half_of_a_short_one() {
    for (lifetime, age) in [(45 * DAY, 30 * DAY), (160 * HOUR, 80 * HOUR)] {
        let scene = Scene::new(&[HOST]).await;
        scene.ca.state().has_ari = false;
        scene.ca.state().lifetime = lifetime;
        scene.run(3).await;
        scene.skip_to(START + age - MINUTE).await;
        assert_eq!((scene.orders(), &scene.shown(HOST).await["state"]), (1, &"valid".into()));
        scene.skip_to(START + age + MINUTE).await;
        assert_eq!((scene.ca.issued().len(), scene.ca.calls("new-order")[1].serial), (2, None));
        assert!(scene.ca.calls("renewal-info").is_empty());
    }
}

#[tokio::test]
async fn an_order_that_may_not_replace_the_certificate_is_made_again_without() {
    for (status, kind) in [(409, "alreadyReplaced"), (403, "unauthorized"), (500, "serverInternal")] {
        let scene = Scene::new(&[HOST]).await;
        scene.ca.script(move |call| call.serial.map(|_| problem(status, kind, "no")));
        scene.run(3).await;
        scene.skip_to(START + 31 * DAY).await;
        let replaced: Vec<_> = scene.ca.calls("new-order").iter().map(|call| call.serial).collect();
        assert_eq!((replaced, scene.ca.issued().len()), (vec![None, Some(1), None], 2), "{kind}");
    }
}

#[tokio::test]
async fn a_certificate_whose_renewal_fails_is_shown_as_valid_then_expiring_then_expired() {
    let scene = Scene::new(&[HOST]).await;
    scene.run(3).await;
    scene.ca.state().failing.insert(HOST.into(), "NXDOMAIN".into());
    for (days, state) in [(31, "valid"), (35, "expiring"), (46, "expired")] {
        scene.skip_to(START + days * DAY).await;
        let shown = scene.shown(HOST).await;
        assert_eq!([&shown["state"], &shown["issuer"]], [state, "Test CA"]);
        assert!(shown["error"].as_str().unwrap().contains("NXDOMAIN"));
    }
    assert!(scene.ca.calls("renewal-info").iter().all(|call| call.time < START + 45 * DAY));
}
