use super::folder::Folder;
use super::{SECTIONS, Section, UPSTREAM, with};
use crate::config::{Config, quote};

const TOKEN: &str = "hunter2-hunter2-hunter2";

fn admin(token: &str) -> String {
    with(&format!("[admin]\nlisten = '0.0.0.0:8081'\ntoken = {token}"))
}

fn has_token(config: &Config, token: &str) -> bool {
    config.admin.token.as_ref().unwrap().matches(token.as_bytes())
}

#[test]
fn a_variable_is_filled_in_once_and_is_never_read_as_toml() {
    let mut folder = Folder::new();
    let hostile = "\"]'#${PORT}\\n$${-0123456789";
    folder.variables = vec![("TOKEN", hostile.into()), ("PORT", "9001\n".into()), ("NONE", String::new())];
    assert!(has_token(&folder.load(&admin("'${TOKEN}'")).unwrap(), hostile));
    let config =
        folder.load("[[upstream]]\nurl = \"http://a${NONE}:${PORT}\" # ${UNSET}\nhosts = ['h${PORT}']").unwrap();
    assert_eq!((config.upstreams[0].authority.as_str(), config.route("h9001")), ("a:9001", Some(0)));
}

#[test]
fn any_text_can_be_written_and_other_dollars_stay() {
    for text in
        ["$HOME-$$-$-{0123456789}$", "${HOME}-0123456789", "$${HOME}-$$${-0123456789${", "${file:/}-'\"-0123456789"]
    {
        assert!(has_token(&Folder::new().load(&admin(&quote(text))).unwrap(), text), "{text}");
    }
    assert_eq!(quote("$HOME $$"), "\"$HOME $$\"");
}

#[test]
fn a_missing_secret_is_named_and_opens_no_port() {
    let mut folder = Folder::new();
    folder.variables = vec![("EMPTY", String::new()), ("LINES", format!("{TOKEN}\n{TOKEN}"))];
    folder.write("empty", "\n").write("lines", format!("{TOKEN}\n{TOKEN}"));
    for (token, words) in [
        ("${ADMIN_TOKEN}", "the environment variable ADMIN_TOKEN is not set"),
        ("${EMPTY}", "(${EMPTY} is empty)"),
        ("${LINES}", "LINES has several lines"),
        ("${file:missing}", "cannot read the file missing: No such file"),
        ("${file:${UNSET}/token}", "UNSET is not set"),
        ("${file:empty}", "the file empty is empty"),
        ("${file:lines}", "the file lines has several lines"),
        ("${THE_ADMIN_PORTS_TOKEN", "starts neither"),
        ("${EMPTY:-0123456789abcdef}", "takes no default"),
        ("${}0123456789abcdef", "starts neither"),
    ] {
        folder.assert_refused(&admin(&format!("'{token}'")), "proxy.toml:5", words);
    }
}

#[test]
fn other_programs_ways_to_name_a_secret_are_answered_with_ours() {
    let warnings = |token: &str| Folder::new().load(&admin(token)).unwrap().warnings();
    assert!(warnings("'$DELTAFEED_ADMIN_TOKEN'")[0].starts_with("[admin] token looks like a variable"));
    assert!(warnings("'$x9_Kq2mZ0123456789'").is_empty());
    Folder::new().assert_refused(&with("[purge]\ntoken_file = 'token'"), "proxy.toml:4", "token = \"${file:PATH}\"");
}

#[test]
fn a_secret_comes_from_a_file_however_it_was_saved() {
    let mut folder = Folder::new();
    folder.variables = vec![("CREDENTIALS_DIRECTORY", folder.path("run").display().to_string())];
    let utf16 = format!("\u{feff}{TOKEN}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [TOKEN.into(), format!("{TOKEN}\n").into_bytes(), format!("\u{feff}{TOKEN}\r\n\r\n").into(), utf16] {
        folder.write("run/token", bytes);
        assert!(has_token(&folder.load(&admin("'${file:run/token}'")).unwrap(), TOKEN));
        let config = folder.load(&with("[store]\nurl = 'redis://:${file:${CREDENTIALS_DIRECTORY}/token}@db'")).unwrap();
        assert_eq!(config.store.servers[0].with_password().password(), Some(TOKEN));
        assert!(!format!("{config:?}").contains("hunter2"));
    }
}

#[test]
fn no_key_repeats_a_value_that_it_refuses_if_that_may_be_a_secret() {
    let tables = [
        ("", "{line}\n{up}"),
        ("upstream", "[[upstream]]\n{line}"),
        ("upstream", "{up}{line}"),
        ("feed", "{up}[[upstream.feed]]\n{line}"),
        ("store", "{up}[store]\n{line}"),
        ("admin", "{up}[admin]\n{line}"),
        ("log", "{up}[log]\n{line}"),
        ("limits", "{up}[limits]\n{line}"),
        ("purge", "{up}[purge]\n{line}"),
        ("tls", "{up}[tls]\n{line}"),
        ("tls", "{up}[tls]\nlisten = '[::]:1'\n{line}"),
    ];
    let values =
        ["Hunter2", "hunter2 \"x\\ hunter2", "hunter2:1", "*hunter2*", "http://hunter2/hunter2", "ftp://a:hunter2/@b"];
    let (mut folder, mut refusals) = (Folder::new(), 0);
    for (table, template) in tables {
        for key in &Section::named(table).unwrap_or(&SECTIONS[0]).keys {
            for value in values {
                folder.variables = vec![("VALUE", value.into())];
                let literal = value.contains('@').then(|| quote(value));
                for written in ["'${VALUE}'".to_owned(), "['${VALUE}']".to_owned()].into_iter().chain(literal) {
                    let text = template.replace("{up}", UPSTREAM).replace("{line}", &format!("{key} = {written}"));
                    let Err(message) = folder.load(&text) else { continue };
                    assert!(!message.to_lowercase().contains("hunter2"), "{text}\n{message}");
                    refusals += 1;
                }
            }
        }
    }
    assert!(refusals > 1000, "{refusals}");
}

#[test]
fn a_refused_value_is_hidden_and_its_source_and_the_advice_stay() {
    let mut folder = Folder::new();
    folder.variables = vec![("REFRESH", "often".into())];
    let message = folder.load(&with("refresh = '${REFRESH}'")).unwrap_err();
    let expected = "proxy.toml:3: [hidden] is not a duration (the value comes from ${REFRESH})\n    \
        3 | refresh = '${REFRESH}'\nhelp: write a whole number";
    assert!(message.starts_with(expected), "{message}");
}

#[test]
fn no_slip_on_or_near_a_secrets_line_shows_it() {
    for lines in [
        "token = '@",
        "token = @",
        "token: @",
        "token =\n'@'",
        "token = '''\n@",
        "token = \"\"\"\n@\\q\n\"\"\"",
        "\"token\" = '@' x",
        "token = '@'\ntoken = '@'",
        "token = ['@']",
        "toekn = '@'",
        "otken = '@'",
        "password = '@'",
        "pass = '@'",
        "api_key = '@'",
        "@",
        "@==",
        "@=",
        "['@",
        "# @\u{1}",
        "statistics = 1 # was @",
        "x = { tkn = '@' }",
        "[store]\nurl = [\n'redis://:@",
    ] {
        let text = with(&format!("[admin]\nlisten = '[::1]:1'\n{}", lines.replace('@', TOKEN)));
        let message = Folder::new().load(&text).unwrap_err();
        assert!(!message.contains("hunter2"), "{message}");
    }
    let message = Folder::new().write("sites/token", TOKEN).load("include = ['sites/*']").unwrap_err();
    assert!(message.starts_with("sites/token:1: ") && !message.contains("hunter2"), "{message}");
}
