//! Other people's text, made safe to print.

/// Whether a terminal would act on the character: it is a control, or it breaks or reorders a line.
fn is_terminal_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    text.chars()
        .map(|each| if is_terminal_control(each) { each.escape_default().to_string() } else { each.to_string() })
        .collect()
}

/// One line of JSON. `serde_json` alone leaves DEL and the C1 controls as they are.
pub fn inert_json(value: &serde_json::Value) -> String {
    crate::core::text::escaped_json(value, is_terminal_control)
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
