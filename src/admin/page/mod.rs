//! The dashboard's files, built into the binary.

pub mod refusal;

macro_rules! files {
    ($($media:literal: $($name:literal)+;)+) => {
        &[$($(($name, $media, include_str!($name)),)+)+]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "text/html; charset=utf-8": "index.html";
    "text/css; charset=utf-8": "dashboard.css" "figures.css";
    "image/svg+xml": "icon.svg";
    "text/javascript; charset=utf-8":
        "advice.js" "api.js" "chart.js" "dashboard.js" "dom.js" "feed.js" "feeds.js"
        "format.js" "origins.js" "panel.js" "parts.js" "plot.js" "readers.js" "summary.js";
};

/// Returns the media type and text of the file at `path`.
pub fn asset(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    FILES.iter().find(|(name, ..)| *name == wanted).map(|&(_, media, text)| (media, text))
}
