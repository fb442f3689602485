//! An origin's redirects lead back through us. `core/http/location.rs` tests each form of URL.

use crate::rig::{HOST, Page, Rig};

/// Redirects `/dir` as a stock nginx does: to the name that it was asked by, with its own scheme and port.
fn add_slash(rig: &Rig) -> String {
    let port = rig.origin.url().rsplit(':').next().unwrap().to_owned();
    let unchanged = format!("http://{HOST}:{port}/dir/");
    rig.origin.choose("/dir", move |request| {
        let name = request.headers()["host"].to_str().unwrap().split(':').next().unwrap();
        Page::status(301).header("location", &format!("http://{name}:{port}/dir/"))
    });
    unchanged
}

#[tokio::test]
async fn the_origins_port_and_scheme_become_the_clients() {
    for setting in ["", "bypass = true", "origin_host = 'inner.example'"] {
        let rig = Rig::with(setting).top("trusted_proxies = ['127.0.0.1']").start().await;
        add_slash(&rig);
        let secure = || rig.get("/dir").header("x-forwarded-proto", "https");
        for (ask, expected) in [
            (rig.get("/dir"), "http://blog.example/dir/"),
            (rig.get("/dir").header("cookie", "a=1"), "http://blog.example/dir/"),
            (secure(), "https://blog.example/dir/"),
            // This front replaces the URL that it used, which is an http one.
            (secure().header("host", "127.0.0.1:8080"), "http://127.0.0.1:8080/dir/"),
        ] {
            assert_eq!(ask.await.header("location"), Some(expected), "{setting}");
        }
    }
}

#[tokio::test]
async fn rewriting_can_be_turned_off() {
    let rig = Rig::with("rewrite_redirects = false").start().await;
    let unchanged = add_slash(&rig);
    assert_eq!(rig.get("/dir").await.header("location"), Some(&*unchanged));
}

#[tokio::test]
async fn a_form_may_redirect_to_its_own_url_but_a_get_is_never_sent_in_a_circle() {
    let rig = Rig::setup().start().await;
    let own = format!("{}/form", rig.origin.url());
    rig.origin.serve("/form", Page::status(302).header("location", &own));
    assert_eq!(rig.request("POST", "/form").await.header("location"), Some("http://blog.example/form"));
    assert_eq!(rig.get("/form").await.header("location"), Some(&*own));
}
