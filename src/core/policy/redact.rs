//! Addresses as they may be shown: without what could be a subscriber's secret.

/// Parameters that choose a feed or a page of it, and whose values tell feeds apart.
const SHOWN_PARAMETERS: &str = "feed format type alt cat category category_name tag author lang language p page paged post_type \
    page_id withcomments df-since df-archive";

/// A path and query, with `*` for each part that looks like a token, and for the values of most parameters.
pub fn target(target: &str) -> String {
    let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
    let mut shown: String = path.split_inclusive(['/', '.', ';', '=', ',']).map(masked).collect();
    for (at, pair) in query.into_iter().flat_map(|query| query.split('&')).enumerate() {
        shown.push(if at == 0 { '?' } else { '&' });
        let is_shown = |name: &str| SHOWN_PARAMETERS.split(' ').any(|each| each.eq_ignore_ascii_case(name));
        shown += &match pair.split_once('=') {
            Some((name, value)) if is_shown(name) => format!("{name}={}", masked(value)),
            Some((name, _)) => format!("{}=*", masked(name)),
            None => masked(pair),
        };
    }
    shown
}

fn masked(text: &str) -> String {
    let word = text.trim_end_matches(['/', '.', ';', '=', ',']);
    if is_token(word) { ["*", &text[word.len()..]].concat() } else { text.to_owned() }
}

/// Slugs are words and short numbers joined by hyphens. What is long and isn't like that counts as a token.
fn is_token(text: &str) -> bool {
    let text = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    let kinds = |word: &str| word.bytes().map(kind).collect::<Vec<_>>();
    let switches =
        |word: &str| kinds(word).windows(2).filter(|pair| pair[0] != pair[1] && *pair != CAPITALISED).count();
    let words = || text.split(['-', '_', '+', ' ']).filter(|word| word.is_ascii());
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    (is_hex && text.len() >= 12)
        || words().any(|word| word.len() >= 20 || (word.len() >= 12 && is_number(word)))
        || words().any(|word| word.len() >= 8 && switches(word) * 4 > word.len())
        || (text.len() >= 16 && words().map(switches).sum::<usize>() * 5 >= text.len())
}

/// The kinds of a capital and a small letter, with which ordinary words begin.
const CAPITALISED: [(bool, bool); 2] = [(false, true), (false, false)];

/// Whether the byte is a digit, and whether it is a capital.
fn kind(byte: u8) -> (bool, bool) {
    (byte.is_ascii_digit(), byte.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::target;

    #[test]
    fn ordinary_addresses_stay_readable() {
        for plain in [
            "/feed/",
            "/?feed=rss2&cat=12",
            "/2024/05/10-things-about-utf8-and-http2/feed/atom.xml",
            "/category/MachineLearning/index.rss",
            "/tag/%E6%97%A5%E6%9C%AC%E8%AA%9E%E3%81%AE%E8%A8%98%E4%BA%8B/feed",
            "/feed?df-index",
            "/FeedBarn/NetNewsWire",
        ] {
            assert_eq!(target(plain), plain);
        }
    }

    #[test]
    fn tokens_are_masked_wherever_they_stand() {
        for (secret, shown) in [
            ("/feed?token=abc&feed=rss2", "/feed?token=*&feed=rss2"),
            ("/feed?u=7", "/feed?u=*"),
            ("/feed?9f86d081884c7d659a2f", "/feed?*"),
            ("/?feed=9f86d081884c7d659a2f", "/?feed=*"),
            ("/private/9f86d081884c7d65.xml", "/private/*.xml"),
            ("/p/123e4567-e89b-12d3-a456-426614174000/rss", "/p/*/rss"),
            ("/rss/xK9_fQ2-Lm8vTzP4aB/", "/rss/*/"),
            ("/rss/aB3dE5gH", "/rss/*"),
            ("/rss/qwhzkvmxplrtybnsdfgj", "/rss/*"),
            ("/feed;jsessionid=A1B2C3D4E5F6A7B8", "/feed;jsessionid=*"),
        ] {
            assert_eq!(target(secret), shown);
        }
    }
}
