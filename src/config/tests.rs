mod folder;
mod host_rules;
mod include;
mod secrets;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::keys::{SECTIONS, Section};
use super::{CatchUp, Config, Settings};

const SAMPLE: &str = include_str!("../../proxy.toml");
const UPSTREAM: &str = "[[upstream]]\nurl = \"http://127.0.0.1:9000\"\n";

fn parse(text: impl AsRef<[u8]>) -> Config {
    Config::parse(text.as_ref(), Path::new("proxy.toml")).unwrap_or_else(|error| panic!("{error}"))
}

fn with(lines: &str) -> String {
    format!("{UPSTREAM}{lines}")
}

fn rules(rules: &[(&str, &str)]) -> impl Fn(&str) -> Arc<Settings> + use<> {
    let text: String =
        rules.iter().map(|(path, keys)| format!("[[upstream.feed]]\npath = '{path}'\n{keys}\n")).collect();
    let config = parse(with(&text));
    move |target| match target.split_once('?') {
        Some((path, query)) => config.upstreams[0].settings("blog.example", path, Some(query)),
        None => config.upstreams[0].settings("blog.example", target, None),
    }
}

#[track_caller]
fn assert_refused(text: &str, line: usize, words: &str) {
    let message = Config::parse(text.as_bytes(), Path::new("proxy.toml")).unwrap_err().to_string();
    assert!(message.starts_with(&format!("proxy.toml:{line}: ")) && message.contains(words), "{message}");
}

#[test]
fn the_defaults_shown_in_the_sample_are_the_real_ones() {
    let uncommented = |line: &'static str| line.strip_prefix('#').filter(|it| !it.starts_with(' ')).unwrap_or(line);
    let shown = SAMPLE.lines().map(uncommented).collect::<Vec<_>>().join("\n");
    assert!(shown.contains("\nstale_wait = "));
    let mut defaults = Config::for_upstream("http://127.0.0.1:9000").unwrap();
    defaults.admin.listen = "127.0.0.1:8081".parse().ok();
    defaults.places = parse(UPSTREAM).places;
    let defaults = format!("{defaults:?}");
    assert_eq!(format!("{:?}", parse(shown)), defaults);
    assert_eq!(format!("{:?}", parse(SAMPLE)), defaults);
}

#[test]
fn the_sample_and_the_manual_have_every_key() {
    let manual = include_str!("../../docs/configuration.md");
    let keys = SECTIONS.iter().flat_map(|section| &section.keys);
    for key in keys.filter(|key| Section::named(key).is_none()) {
        assert!(SAMPLE.contains(&format!("{key} = ")), "proxy.toml lacks {key}");
        assert!(manual.contains(&format!("| `{key}` |")), "the manual lacks {key}");
    }
}

#[test]
fn the_manuals_examples_are_valid() {
    let examples = include_str!("../../docs/configuration.md").split("```toml").skip(1);
    let configs: Vec<_> = examples.map(|rest| parse(rest.split("```").next().unwrap())).collect();
    assert!(configs.len() >= 2);
}

#[test]
fn the_examples_for_hosts_work_together() {
    let manual = include_str!("../../docs/hosting.md");
    let mut examples = manual.split("```toml").skip(1).map(|rest| rest.split("```").next().unwrap());
    let (main, folder) = (examples.next().unwrap(), folder::Folder::new());
    for (number, site) in examples.enumerate() {
        folder.write(&format!("sites/{number}.toml"), site);
    }
    let config = folder.write("admin-token", "0123456789abcdef\n").load(main).unwrap();
    assert_eq!((config.route("www.blog.example"), config.route("ann.blogs.example")), (Some(0), Some(1)));
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let clean =
        with("hosts = [\"blog.example\"]\nverify = \"5m\"\nmax_feed_size = \"1MiB\"\n[store]\npath = \"café.db\"\n");
    let marked = format!("\u{feff}{clean}");
    let shouted = clean.to_uppercase().replace("CAFÉ.DB", "café.db");
    let forms: [Vec<u8>; 9] = [
        clean.replace(' ', "\u{a0}").into(),
        marked.clone().into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        clean.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        encoding_rs::WINDOWS_1252.encode(&clean).0.into(),
        shouted.into(),
    ];
    for form in forms {
        assert_eq!(format!("{:?}", parse(form)), format!("{:?}", parse(&clean)));
    }
}

#[test]
fn top_level_keys_are_read_and_the_store_lies_beside_the_file() {
    let text = format!("listen = '[::]:80'\nmemory = '2 GB'\ntrusted_proxies = ['::1', '10.0.0.0/8']\n{UPSTREAM}");
    let config = Config::parse(text.as_bytes(), Path::new("etc/proxy.toml")).unwrap();
    assert_eq!((config.listen[0].port(), config.memory), (80, 2_000_000_000));
    assert_eq!(config.trusted_proxies, ["::1/128".parse().unwrap(), "10.0.0.0/8".parse().unwrap()]);
    assert_eq!(config.store.path, Path::new("etc/deltafeed.db"));
}

#[test]
fn remedies_and_the_admin_port_refuse_what_cannot_be_meant() {
    assert_refused(&with("hints = 'sometimes'"), 3, "\"adaptive\"");
    assert_refused(&with("max_interval = '32d'"), 3, "\"31d\"");
    assert_refused(&with("throttle = 'yes'"), 3, "\"dry-run\"");
    assert_refused(&with("moved_to = '/new'"), 3, "not a whole URL");
    assert_refused(&with("moved_to = 'https://new.example*'"), 3, "* in its host");
    assert_refused(&with("moved_to = 'https://new.example/'\ngone = true"), 4, "both gone and moved");
    assert_refused(&with("hub = 'https://me:pw@hub.example/'"), 3, "password");
    assert_refused(&with("[admin]\nlisten = '0.0.0.0:8081'"), 4, "needs a token");
    assert_refused(&with("[admin]\nlisten = '0.0.0.0:8081'\ntoken = 'short'"), 5, "16 or more");
}

#[test]
fn an_error_does_not_repeat_a_secret() {
    for line in [
        "[admin]\nlisten = '[::1]:1'\ntoken = 'hunter2'",
        "purge = { token = 'hunter2' }",
        "hub = 'https://me:hunter2@hub.example/'",
    ] {
        let message = Config::parse(with(line).as_bytes(), Path::new("proxy.toml")).unwrap_err().to_string();
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_reload_keeps_what_is_bound_or_open_and_never_unguards_the_admin_port() {
    let running = parse(with("[admin]\nlisten = '0.0.0.0:8081'\ntoken = '0123456789abcdef'"));
    let mut new = parse(format!("listen = '[::]:80'\ndrain = '1s'\n[store]\nmax_size = '1GB'\n{UPSTREAM}"));
    assert_eq!(new.keep_fixed(&running), ["listen", "[admin] listen"]);
    assert_eq!((&new.listen, &new.admin), (&running.listen, &running.admin));
    assert_eq!((new.drain.as_secs(), new.store.max_size), (1, 1_000_000_000));
}

#[test]
fn an_upstream_may_be_a_socket_and_a_store_a_server() {
    let config = parse("[store]\nurl = 'rediss://:hunter2@db.example:1'\n[[upstream]]\nurl = 'unix:/run/Blog.sock'");
    assert_eq!(config.upstreams[0].addresses[0].to_string(), "unix:/run/Blog.sock");
    assert_eq!(config.store.to_string(), "rediss://db.example:1");
    assert!(!format!("{config:?}").contains("hunter2"));
    assert_refused(&with("addresses = ['10.0.0.5']"), 3, "with a port");
    assert_refused(&with("addresses = ['127.0.0.1:8080']"), 3, "would loop");
    assert_refused(&with("ca = 'ca.pem'"), 3, "without TLS");
    assert_refused(&with("[store]\npath = 'a.db'\nurl = 'redis://a'"), 5, "both");
    assert_refused(&with("[tls]\nlisten = '[::]:443'"), 3, "no certificate");
    assert_refused(&with("[tls]\nlisten = '[::]:443'\nacme_hosts = ['*.example']"), 5, "wildcard");
}

#[test]
fn an_exact_host_beats_the_longest_wildcard_which_beats_any_host() {
    let hosts = ["'*.example'", "'*.blogs.example'", "'me.blogs.example', '::1'"];
    let named = hosts.map(|hosts| with(&format!("hosts = [{hosts}]\n"))).concat();
    let config = parse(format!("{named}{UPSTREAM}"));
    for (host, upstream) in [
        ("blogs.example", 0),
        ("myblogs.example", 0),
        ("a.b.blogs.example", 1),
        ("me.blogs.example.:8080", 2),
        ("[::1]", 2),
        ("[::1]:80", 2),
        ("example", 3),
        ("", 3),
    ] {
        assert_eq!(config.route(host), Some(upstream), "{host}");
    }
    assert_eq!(parse(named).route("other.test"), None);
}

#[test]
fn all_matching_rules_apply_and_the_most_specific_has_the_last_word() {
    let at = rules(&[
        ("/news/top.xml", "refresh = '5s'"),
        ("/news/*", "refresh = '1m'\nranked = true\ndeltas = false"),
        ("*/*p.xml", "deltas = true"),
        ("/?*feed=*", "catch_up = false"),
    ]);
    let top = at("/news/top.xml?x");
    assert_eq!((top.refresh, top.ranked, top.deltas), (Some(Duration::from_secs(5)), true, true));
    assert_eq!(at("/news/all.xml").refresh, Some(Duration::from_secs(60)));
    assert_eq!(at("/?cat=1&feed=rss2").catch_up, CatchUp::Off);
    assert_eq!(*at("/"), Settings::default());
}

#[test]
fn no_spelling_of_a_path_escapes_a_private_rule() {
    let at = rules(&[("/members/*", "private = true"), ("/caf%C3%A9", "private = true")]);
    for path in [
        "/%6dembers/x",
        "/a/../members/x",
        "//members/x",
        "/./members/.",
        "/../../members/x",
        "/a/%2e%2e/members%2Fx",
        "/members/../x",
        "/caf%c3%a9",
    ] {
        assert!(at(path).private, "{path}");
    }
    assert!(!at("/membership").private && !at("/a//members/x").private);
}

#[test]
fn lists_that_guard_privacy_grow_and_the_others_are_replaced() {
    let keys = "private_params = ['u']\nprivate_headers = ['X-Me', 'Cookie']\nignore_params = ['ref']";
    let settings = rules(&[("*", keys)])("/");
    assert!(["u", "KEY", "access_token_2", "api-key"].iter().all(|name| settings.private_params.matches(name)));
    assert!(!["author", "keyword", "monkey", ""].iter().any(|name| settings.private_params.matches(name)));
    let has = |name: &str| settings.private_headers.iter().any(|header| header == name);
    assert!(has("x-me") && has("x-api-key") && !has("cookie"));
    assert!(settings.ignore_params.matches("ref") && !settings.ignore_params.matches("utm_source"));
}

#[test]
fn an_unknown_key_is_answered_with_the_one_that_was_meant() {
    assert_refused(&with("refersh = '1s'"), 3, "did you mean `refresh`?");
    assert_refused(&with("refresh_interval = '1s'"), 3, "did you mean `refresh`?");
    assert_refused(&with("stale-wait = '1s'"), 3, "did you mean `stale_wait`?");
    assert_refused(&with("listen = '127.0.0.1:80'"), 3, "`listen` belongs at the top");
    assert_refused(&with("path = '/x'"), 3, "belongs under [[upstream.feed]]");
    assert_refused(&with("[[feed]]"), 3, "write [[upstream.feed]]");
    assert_refused(&with("zzz = 1"), 3, "the keys here are url, hosts");
    assert_refused("deltas = true", 1, "belongs under [[upstream]]");
    assert_refused("\n[[upstreams]]", 2, "did you mean `upstream`?");
}

#[test]
fn a_bad_value_is_refused_at_its_line() {
    for (line, words) in [
        ("refresh = 60", "one unit (ms, s, m"),
        ("refresh = 60s", "in quotes"),
        ("refresh = '-1s'", "is not a duration"),
        ("```", "Markdown"),
        ("refresh = “1s”", "straight quotes"),
        ("retention = '99999999999999999y'", "too large"),
        ("origin_timeout = '0s'", "more than zero"),
        ("max_feed_size = '2GiB'", "at most 1GiB"),
        ("deltas = 'no'", "true or false, not a string"),
        ("hosts = 'a.example'", "hosts = [\"a.example\"]"),
        ("hosts = ['a.example:80']", "no scheme, port or path"),
        ("hosts = []", "is empty"),
        ("ignore = ['<ttl>']", "each name alone"),
        ("no_delta_agents = ['']", "empty entry"),
        ("URL = 'http://a.example'", "two ways"),
        ("feed = [{ path = 'feed.xml' }]", "did you mean \"/feed.xml\"?"),
    ] {
        assert_refused(&with(line), 3, words);
    }
    assert_refused(&with("ignore = [\n'ttl',\n'<ttl>']"), 5, "each name alone");
}

#[test]
fn an_upstream_is_a_scheme_and_a_host_other_than_our_own() {
    for (url, words) in [
        ("blog.example:9000", "did you mean \"http://blog.example:9000\"?"),
        ("https://blog.example/feed/", "write \"https://blog.example\""),
        ("http://me:pw@blog.example", "user name or password"),
        ("http://blog.example:99999", "no valid host and port"),
        ("http://", "no valid host and port"),
        ("http://localhost:8080", "own address"),
    ] {
        assert_refused(&format!("[[upstream]]\nurl = '{url}'"), 2, words);
    }
}

#[test]
fn upstreams_must_be_there_and_be_told_apart() {
    assert_refused("", 1, "no upstream");
    assert_refused("\n[[upstream]]", 2, "has no `url`");
    assert_refused("\n[upstream]\nurl = 'http://a.example'", 2, "double brackets");
    assert_refused(&with(UPSTREAM), 3, "already takes any host");
    assert_refused(&(with("hosts = ['a.example']\n") + &with("hosts = [\n'A.example.']")), 7, "already listed");
}

#[test]
fn a_download_may_pause_as_at_nginx_unless_the_file_says_otherwise() {
    let seconds = |top: &str| parse(format!("{top}\n[[upstream]]\nurl = 'http://a.example'")).send_timeout.as_secs();
    let tops = ["", "reader_timeout = '5s'", "reader_timeout = '5s'\nsend_timeout = '2m'"];
    assert_eq!(tops.map(seconds), [60, 5, 120]);
}

#[test]
fn allowing_purges_from_where_a_front_connects_earns_a_warning() {
    let warnings = |allow: &str| {
        let top = format!("trusted_proxies = ['10.0.0.0/24']\n[purge]\nallow = ['{allow}']");
        parse(format!("{top}\n[[upstream]]\nurl = 'http://a.example'")).warnings().len()
    };
    assert_eq!(["127.0.0.1", "::1", "0.0.0.0/0", "10.0.0.7", "10.0.0.0/8"].map(warnings), [1; 5]);
    assert_eq!(warnings("10.0.1.7"), 0);
}
