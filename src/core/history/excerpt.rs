//! Short quotations from two texts, around the first place where they differ.

use crate::core::feed::is_date;
use crate::core::policy::redact;
use crate::core::text::collapse;

/// How many characters are shown on each side of the difference.
const CONTEXT: usize = 40;
/// How many bytes on each side are masked before that cut is made, rounded up to whole words.
const WINDOW: usize = 400;

/// Returns `None` if the texts are equal. The excerpts are equal if the difference lies in what is masked.
pub fn around_difference(earlier: &str, later: &str) -> Option<[String; 2]> {
    if earlier == later {
        return None;
    }
    let at = earlier.floor_char_boundary(earlier.bytes().zip(later.bytes()).take_while(|(a, b)| a == b).count());
    // Only whole words are masked, since a part of a token may not look like one.
    let start = earlier[..earlier.floor_char_boundary(at.saturating_sub(WINDOW))].rfind(is_delimiter).unwrap_or(0);
    let shown = [earlier, later].map(|text| {
        let least = text.floor_char_boundary(at + WINDOW);
        masked(&text[start..text[least..].find(is_delimiter).map_or(text.len(), |end| least + end)])
    });
    let shared = shown[0].chars().zip(shown[1].chars()).take_while(|(a, b)| a == b).count();
    let middle = shared.min(masked(&earlier[start..at]).chars().count());
    Some(shown.map(|text| cut(&text, middle)))
}

fn is_delimiter(character: char) -> bool {
    character.is_ascii_whitespace() || matches!(character, '"' | '\'' | '<' | '>')
}

/// The text on one line, without what may be a secret, and without what would end a quotation or act on a terminal.
fn masked(text: &str) -> String {
    let mask = |piece: &str| {
        let word = piece.trim_end_matches(is_delimiter);
        if is_date(word) || is_time_of_day(word) {
            piece.to_owned()
        } else {
            redact::target(word) + &piece[word.len()..]
        }
    };
    let is_unsafe =
        |each: char| each.is_control() || matches!(each, '`' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    collapse(&text.split_inclusive(is_delimiter).map(mask).collect::<String>()).replace(is_unsafe, "\u{fffd}")
}

/// Like a date, it would be taken for a token.
fn is_time_of_day(word: &str) -> bool {
    word.split(':').all(|part| part.len() == 2 && part.parse::<u8>().is_ok()) && word.len() <= "00:00:00".len()
}

fn cut(text: &str, middle: usize) -> String {
    let skipped = middle.saturating_sub(CONTEXT);
    let mut rest = text.chars().skip(skipped);
    let kept: String = rest.by_ref().take(2 * CONTEXT).collect();
    let ellipsis = |is_cut| if is_cut { "…" } else { "" };
    [ellipsis(skipped > 0), &kept, ellipsis(rest.next().is_some())].concat()
}

#[cfg(test)]
mod tests {
    use super::around_difference;

    #[test]
    fn the_difference_is_shown_with_a_little_of_what_is_around_it() {
        let text = |time| format!("{}<at>2026-01-01T{time}Z</at>{}", "é ".repeat(900), " ü".repeat(900));
        let [earlier, later] = around_difference(&text("10:00:00"), &text("10:00:07")).unwrap();
        assert!(earlier.starts_with('…') && earlier.contains("é <at>2026-01-01T10:00:00Z</at> ü"), "{earlier}");
        assert!(later.ends_with('…') && later.contains("10:00:07") && later.chars().count() == 82, "{later}");
        assert_eq!(around_difference("same", "same"), None);
        assert_eq!(around_difference("é", "è").unwrap(), ["é", "è"]);
        assert_eq!(around_difference("", "more").unwrap(), ["", "more"]);
    }

    #[test]
    fn no_part_of_a_token_is_shown_wherever_the_cut_falls() {
        for padding in 0..500 {
            let text = |n| format!("<a href='/9f86d081884c7d659a2f/x?key=hunter{n}'>{}{n}", "z ".repeat(padding));
            let shown = around_difference(&text(1), &text(2)).unwrap().concat();
            assert!(shown.contains("/*/x?key=*") && !shown.contains("hunter"), "{shown}");
            let text = |n| format!("/x?key=hunter&amp;k=9f86d081884c7d659a2f{} {n}", "-z".repeat(padding));
            let shown = around_difference(&text(1), &text(2)).unwrap().concat();
            assert!(!shown.contains("9a2f") && !shown.contains("hunter"), "{shown}");
        }
    }

    #[test]
    fn nothing_in_an_excerpt_ends_its_quotation_or_its_line() {
        assert_eq!(around_difference("a", "`\x1b[2J\n\u{202e}").unwrap()[1], "\u{fffd}\u{fffd}[2J \u{fffd}");
    }
}
