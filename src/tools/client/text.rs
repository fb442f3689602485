//! Other people's text, made safe to print.

/// Controls, and the characters that break or reorder a line.
fn acts(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    text.chars().map(|each| if acts(each) { each.escape_default().to_string() } else { each.to_string() }).collect()
}

/// One line of JSON. `serde_json` alone leaves DEL and the C1 controls as they are.
pub fn inert_json(value: &serde_json::Value) -> String {
    let escaped = |each: char| if acts(each) { format!("\\u{:04x}", u32::from(each)) } else { each.to_string() };
    value.to_string().chars().map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TITLE: &str = "é\x1b[2J\n\u{9b}\u{202e}";

    #[test]
    fn nothing_acts_on_a_terminal() {
        assert_eq!(printable(TITLE), r"é\u{1b}[2J\n\u{9b}\u{202e}");
        assert_eq!(inert_json(&TITLE.into()), r#""é\u001b[2J\n\u009b\u202e""#);
    }
}
