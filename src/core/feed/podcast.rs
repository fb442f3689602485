//! Whether a file that an item encloses makes its feed a podcast.

const EXTENSIONS: [&str; 12] = ["mp3", "m4a", "m4b", "aac", "ogg", "oga", "opus", "flac", "mp4", "m4v", "mov", "webm"];

/// Generators often leave the media type out, or give a generic one, so the file's name counts too.
pub(super) fn is_episode(media_type: &str, url: &str) -> bool {
    let kind = media_type.split('/').next().unwrap_or_default().trim();
    let extension = url.split(['?', '#']).next().and_then(|path| path.rsplit('.').next()).unwrap_or_default().trim();
    ["audio", "video"].iter().any(|each| kind.eq_ignore_ascii_case(each))
        || EXTENSIONS.iter().any(|each| extension.eq_ignore_ascii_case(each))
}
