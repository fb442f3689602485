//! Rate limits, outages and failed validations.

use super::Scene;
use super::authority::{Reply, problem, retry_after};
use crate::rig::*;

// Let's Encrypt's words.
const SAME_NAMES: &str =
    "too many certificates (5) already issued for this exact set of identifiers in the last 168h0m0s";
const SAME_DOMAIN: &str = "too many certificates (50) already issued for \"blogs.example\" in the last 168h0m0s";
const ORDERS: &str = "too many new orders (300) from this account in the last 3h0m0s";

fn limited(detail: &str, wait: impl ToString) -> Reply {
    retry_after(wait, problem(429, "rateLimited", detail))
}

#[tokio::test]
async fn a_429_for_34_hours_outlasts_a_reload_and_a_restart_and_holds_up_no_other_host() {
    let end = START + SECOND + 34 * HOUR;
    for (detail, wait) in [(SAME_NAMES, (34 * 3600).to_string()), ("slow down", http_date(end))] {
        let mut scene = Scene::new(&[HOST]).await;
        scene.ca.script(move |call| {
            (call.step == "new-order" && call.host == HOST && call.time < end).then(|| limited(detail, &wait))
        });
        scene.run(3).await;
        let shown = scene.shown(HOST).await;
        assert_eq!((&shown["failures"], &shown["next_attempt"]), (&1.into(), &end.seconds().into()));
        scene.reload(&["ann.example"]).await;
        scene.reload(&["ann.example", HOST]).await;
        scene.run(3).await;
        assert_eq!(scene.ca.issued(), ["ann.example"]);
        scene.rig.restart().await;
        scene.skip_to(end - 5 * SECOND).await;
        assert!(scene.shown(HOST).await["error"].as_str().unwrap().contains(detail));
        assert_eq!(scene.orders(), 2);
        scene.run(4).await;
        assert_eq!(scene.ca.issued(), ["ann.example", HOST]);
    }
}

#[tokio::test]
async fn the_accounts_limit_is_met_once_and_spares_renewals_and_then_the_newest_customer_goes_first() {
    let mut scene = Scene::new(&[HOST]).await;
    scene.run(3).await;
    let (renewal, mut hosts) = (scene.time(HOST, "renewal").await, vec![HOST, "a.example", "b.example", "c.example"]);
    scene.skip_to(renewal - MINUTE).await;
    scene.ca.script(|call| (call.step == "new-order" && call.serial.is_none()).then(|| limited(ORDERS, 600)));
    scene.reload(&hosts).await;
    scene.run(5).await;
    hosts.push("new.example");
    scene.reload(&hosts).await;
    scene.skip_to(renewal).await;
    assert_eq!((scene.orders(), scene.ca.issued().len()), (3, 2));
    assert!(scene.shown("new.example").await["error"].as_str().unwrap().contains(ORDERS));
    scene.ca.script(|_| None);
    scene.skip_to(scene.time("new.example", "next_attempt").await).await;
    assert_eq!(scene.ca.issued()[2], "new.example");
}

#[tokio::test]
async fn a_domains_limit_holds_up_only_the_hosts_under_it() {
    let scene = Scene::new(&["a.blogs.example", "www.b.blogs.example", "blogs.example", "myblogs.example"]).await;
    scene.ca.script(|call| {
        (call.step == "new-order" && call.host != "myblogs.example").then(|| limited(SAME_DOMAIN, 9000))
    });
    scene.run(6).await;
    assert_eq!((scene.orders(), scene.ca.issued()), (2, vec!["myblogs.example".to_owned()]));
}

#[tokio::test]
async fn a_limit_without_retry_after_is_tried_ever_more_slowly() {
    let scene = Scene::new(&[HOST]).await;
    let paused = "Your account is temporarily prevented from requesting certificates for blog.example";
    scene.ca.script(|call| (call.step == "new-order").then(|| problem(429, "rateLimited", paused)));
    scene.steps(60, MINUTE).await;
    let minutes: Vec<_> =
        scene.ca.calls("new-order").iter().map(|call| call.time.since(START).as_secs() / 60).collect();
    assert_eq!(minutes, [1, 6, 11, 21, 41]);
}

#[tokio::test]
async fn a_busy_authority_gets_no_request_until_its_time() {
    for (step, status) in [("directory", 503), ("nonce", 429), ("account", 429), ("new-order", 503), ("finalize", 503)]
    {
        let mut scene = Scene::new(&[HOST]).await;
        scene
            .ca
            .script(move |call| (call.step == step).then(|| retry_after(600, problem(status, "rateLimited", "busy"))));
        scene.run(3).await;
        let calls = scene.ca.state().calls.len();
        scene.reload(&[HOST, "ann.example"]).await;
        scene.ca.script(|_| None);
        scene.skip_to(START + 9 * MINUTE).await;
        assert_eq!(scene.ca.state().calls.len(), calls, "{step}");
        scene.skip_to(START + 11 * MINUTE).await;
        assert_eq!(scene.ca.issued().len(), 2, "{step}");
    }
}

#[tokio::test]
async fn a_failure_of_unknown_reach_is_not_met_by_every_host() {
    let names: Vec<_> = (0..100).map(|number| format!("host{number}.example")).collect();
    let answers: [fn() -> Reply; 3] = [
        || problem(502, "serverInternal", "down"),
        || limited("slow down", 3600),
        || problem(403, "unauthorized", "closed"),
    ];
    for answer in answers {
        let scene = Scene::new(&names.iter().map(String::as_str).collect::<Vec<_>>()).await;
        scene.ca.script(move |call| (call.step == "new-order").then(answer));
        scene.run(60).await;
        assert_eq!(scene.orders(), 5);
    }
}

#[tokio::test]
async fn a_bad_nonce_or_a_forgotten_account_fails_no_order() {
    for (kind, accounts) in [("badNonce", 1), ("accountDoesNotExist", 2)] {
        let (scene, mut refusal) = (Scene::new(&[HOST]).await, Some(problem(400, kind, "no")));
        scene.ca.script(move |call| refusal.take_if(|_| call.step == "new-order"));
        scene.run(1).await;
        assert_eq!((scene.orders(), scene.ca.issued().len(), scene.ca.calls("account").len()), (2, 1, accounts));
    }
}

#[tokio::test]
async fn the_reason_is_kept_as_text_and_a_reload_tries_again_within_the_limit_on_failures() {
    let mut scene = Scene::new(&[HOST]).await;
    scene.ca.state().failing.insert(HOST.into(), "no A\u{1b}[2J\nrecord".into());
    scene.run(8).await;
    let reason = "no A [2J record (urn:ietf:params:acme:error:dns)";
    let shown = scene.shown(HOST).await;
    assert_eq!(shown["error"], format!("TLS-ALPN-01 failed: {reason}; before that, HTTP-01 failed: {reason}"));
    assert_eq!((&shown["state"], &shown["failures"]), (&"missing".into(), &2.into()));
    for orders in [4, 5, 5, 5] {
        scene.reload(&[HOST]).await;
        scene.run(6).await;
        assert_eq!(scene.orders(), orders);
    }
    scene.ca.state().failing.clear();
    scene.skip_to(START + 16 * MINUTE).await;
    let shown = scene.shown(HOST).await;
    assert_eq!((&shown["state"], &shown["failures"], shown["error"].is_null()), (&"valid".into(), &0.into(), true));
}
