//! The dashboard's files, built into the binary.

pub mod refusal;

macro_rules! files {
    ($($media:literal: $($name:literal)+;)+) => {
        &[$($(($name, $media, include_str!($name)),)+)+]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "text/html; charset=utf-8": "index.html";
    "text/css; charset=utf-8": "controls.css" "dashboard.css" "figures.css" "health.css" "print.css";
    "image/svg+xml": "icon.svg";
    "text/javascript; charset=utf-8":
        "advice.js" "api.js" "certificates.js" "chart.js" "dashboard.js" "dom.js" "feed.js" "feeds.js" "format.js"
        "health.js" "heartbeat.js" "host.js" "hosts.js" "listing.js" "panel.js" "parts.js" "plot.js" "readers.js"
        "server.js" "snippet.js" "source.js" "summary.js" "table.js" "traffic.js" "url.js" "views.js";
};

/// Returns the media type and text of the file at `path`.
pub fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    FILES.iter().find(|(name, ..)| *name == wanted).map(|&(_, media, text)| (media, text))
}
