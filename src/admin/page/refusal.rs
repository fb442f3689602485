//! The page that tells a person in a browser why they were not let in, and what to do.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Response;
use http::header::{CONTENT_SECURITY_POLICY, HeaderValue};
use sha2::{Digest, Sha256};

use crate::admin::reply::{Content, Refusal};
use crate::net::body::Body;

/// The style is inline, because a request for a style sheet would be refused too.
const STYLE: &str = ":root { color-scheme: light dark; font: 16px / 1.5 system-ui, sans-serif } \
    body { max-width: 36rem; margin: 12vh auto; padding: 0 1rem } h1 { font-size: 1.4rem }";
const SIGN_IN: &str = "<p><a href=\"\">Sign in</a> with any user name, and the token as the password.</p>\n\
    <p>The token is set under <code>[admin]</code> in deltafeed's configuration, usually <code>proxy.toml</code>. \
    A changed token takes effect at the next reload.</p>";
const USE_LOOPBACK: &str = "<p>Without a token, the dashboard answers only at <code>localhost</code> or a loopback \
    address. From another machine, use a tunnel: <code>ssh -L 8081:127.0.0.1:8081 HOST</code>.</p>\n\
    <p>To use this name, set <code>token</code> under <code>[admin]</code> in deltafeed's configuration, and reload.</p>";

/// Returns the page for a refusal of entry. It repeats nothing from the request.
pub fn page(refusal: &Refusal) -> Option<Response<Body>> {
    let (title, remedy) = match refusal {
        Refusal::NoToken => ("The dashboard needs the admin token", SIGN_IN),
        Refusal::WrongToken => ("That is not the admin token", SIGN_IN),
        Refusal::ForeignHost => ("The dashboard is not open under this name", USE_LOOPBACK),
        _ => return None,
    };
    let html = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
        <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
        <title>{title} · deltafeed</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>\n{remedy}\n</html>\n"
    );
    let hash = STANDARD.encode(Sha256::digest(STYLE));
    let policy = format!("default-src 'none'; style-src 'sha256-{hash}'; frame-ancestors 'none'");
    let mut response = Content::new("text/html; charset=utf-8", html).into_response();
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::try_from(policy).ok()?);
    Some(response)
}
