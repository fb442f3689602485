//! The dashboard's files, built into the binary.

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The media type and text of the file at `path`.
pub fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "/" => ("text/html; charset=utf-8", include_str!("index.html")),
        "/dashboard.css" => ("text/css; charset=utf-8", include_str!("dashboard.css")),
        "/icon.svg" => ("image/svg+xml", include_str!("icon.svg")),
        "/dashboard.js" => (SCRIPT, include_str!("dashboard.js")),
        _ => return None,
    })
}
