use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::folder::{Folder, site};
use crate::config::Address;

const MAIN: &str = "include = ['sites/*.toml']\n";

fn hosts(folder: &Folder, main: &str) -> Vec<String> {
    folder.load(main).unwrap().upstreams.into_iter().flat_map(|upstream| upstream.hosts).collect()
}

#[test]
fn the_main_file_comes_first_and_then_each_pattern_in_the_order_of_names() {
    let folder = Folder::new();
    for name in ["sites/b", "sites/a", "sites/c", "first", "sites/deeper/d"] {
        folder.write(&format!("{name}.toml"), site(name.rsplit('/').next().unwrap()));
    }
    let main = format!("include = ['first.toml', 'sites/*.toml']\n{}", site("main"));
    assert_eq!(hosts(&folder, &main), ["main", "first", "a", "b", "c"]);
    assert_eq!(folder.load(&main).unwrap().route("b:8080"), Some(3));
    assert_eq!(hosts(&folder, "include = ['sites/**/*.toml']"), ["a", "b", "c", "d"]);
    assert_eq!(hosts(&folder, "include = ['*/*/d.toml', 'sites/[ab].toml']"), ["d", "a", "b"]);
}

#[test]
fn a_file_that_is_named_twice_is_read_once() {
    let folder = Folder::new();
    folder.write("sites/a.toml", site("a")).link("sites/alias.toml", "a.toml").link("sites/again", ".");
    assert_eq!(hosts(&folder, "include = ['*.toml', 'sites/a.toml', './sites/*.toml', '**/*.toml']"), ["a"]);
}

#[test]
fn what_editors_and_kubernetes_leave_in_the_folder_is_passed_over() {
    let folder = Folder::new();
    folder.write("sites/..2026_01_01/a.toml", site("a")).link("sites/..data", "..2026_01_01");
    folder.link("sites/a.toml", "..data/a.toml").link("sites/.#a.toml", "me@machine.1234");
    for litter in ["a.toml~", "#a.toml#", ".a.toml.swp", "._a.toml", "old.toml/.keep"] {
        folder.write(&format!("sites/{litter}"), "\0 not TOML");
    }
    fs::write(folder.path("sites").join(OsStr::from_bytes(b"caf\xe9.toml")), site("cafe")).unwrap();
    for pattern in ["sites/*.toml", "sites/*", "sites/**/*.toml"] {
        assert_eq!(hosts(&folder, &format!("include = ['{pattern}']")), ["a", "cafe"], "{pattern}");
    }
}

#[test]
fn an_empty_folder_earns_a_warning_and_a_misspelt_name_is_refused() {
    let folder = Folder::new();
    folder.assert_refused(MAIN, "proxy.toml:1", "cannot include \"sites/*.toml\": No such file");
    fs::create_dir(folder.path("sites")).unwrap();
    let warnings = folder.load(MAIN).unwrap().warnings();
    assert!(
        warnings[0].contains("\"sites/*.toml\", which matches no file") && warnings[1].contains("no upstream"),
        "{warnings:?}"
    );
    folder.write("sites/a.toml", site("a")).write("sites/empty.toml", "").write("sites/left.toml", "# Has left.");
    assert!(folder.load(MAIN).unwrap().warnings().is_empty());

    folder.assert_refused("include = [\n'sites/a.toml',\n'sites/b.toml']", "proxy.toml:3", "sites/b.toml");
    folder.assert_refused("include = ['sites']", "proxy.toml:1", "sites/*.toml");
    folder.assert_refused("include = ['sites/[a.toml']", "proxy.toml:1", "not a pattern");
    folder.assert_refused("include = 'sites/*.toml'", "proxy.toml:1", "include = [\"sites/*.toml\"]");
    folder.assert_refused("include = []", "proxy.toml:1", "no upstream");
    folder.assert_refused(&(site("b") + MAIN), "proxy.toml:4", "belongs at the top");
    folder.link("sites/b.toml", "../available/b.toml").assert_refused(MAIN, "proxy.toml:1", "sites/b.toml");
}

#[test]
fn a_mistake_is_reported_at_its_own_file_and_line() {
    let folder = Folder::new();
    folder.write("sites/a.toml", site("a.example"));
    for (content, line, words) in [
        (site("b") + "refersh = '1s'", 4, "4 | refersh = '1s'\nhelp: did you mean `refresh`?"),
        (site("b") + "refresh = 1s", 4, "not valid TOML"),
        (site("b") + "hub = '${UNSET}'", 4, "UNSET is not set"),
        (site("A.example."), 3, "already listed in upstream number 1 of sites/a.toml"),
        (site("b") + &site("main.example"), 6, "already listed in upstream number 1 of proxy.toml"),
        ("\ninclude = ['more/*.toml']".to_owned(), 2, "only [[upstream]] tables, and this has `include`"),
        (site("b") + "[admin]\nlisten = '0.0.0.0:1'", 4, "main file"),
        ("url = 'http://b.example'".to_owned(), 1, "belongs under [[upstream]]"),
        ("[[upstream.feed]]\npath = '/x'".to_owned(), 1, "no [[upstream]] above it"),
        ("[[upstream]]\nhosts = ['b']\nurl = 'http://localhost:8080'".to_owned(), 3, "would loop"),
    ] {
        let main = MAIN.to_owned() + &site("main.example");
        folder.write("sites/b.toml", content).assert_refused(&main, &format!("sites/b.toml:{line}"), words);
    }
}

#[test]
fn paths_are_relative_to_the_included_file_however_it_was_saved() {
    let text =
        "\u{feff}[[upstream]]\r\nurl = 'https://a.example'\r\nca = 'ca.pem'\r\naddresses = 'unix:${file:socket}'\r\n";
    let folder = Folder::new();
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let config = folder.write("sites/a.toml", bytes).write("sites/socket", "a.sock").load(MAIN).unwrap();
        assert_eq!(config.upstreams[0].ca, Some(folder.path("sites/ca.pem")));
        assert_eq!(config.upstreams[0].addresses, [Address::Unix(folder.path("sites/a.sock"))]);
    }
}

#[test]
fn a_sites_file_can_ask_for_certificates() {
    let (folder, main) = (Folder::new(), format!("{MAIN}[tls]\nlisten = '[::]:443'\n"));
    let ordered = |main: &str| folder.load(main).unwrap().tls.unwrap().acme.map(|acme| acme.hosts);
    folder.write("sites/a.toml", site("a.example"));
    assert_eq!(ordered(&main), None);
    folder.write("sites/b.toml", site("B.example.") + "acme = true");
    assert_eq!(ordered(&main).unwrap(), ["b.example"]);
    assert_eq!(ordered(&format!("{main}acme_hosts = ['c.example', 'b.example']")).unwrap(), ["c.example", "b.example"]);

    folder.assert_refused(MAIN, "sites/b.toml:4", "[tls]");
    folder.write("sites/b.toml", site("*.example") + "acme = true").assert_refused(&main, "sites/b.toml:3", "wildcard");
    folder.write("sites/b.toml", "[[upstream]]\nurl = 'http://b'\nacme = true");
    folder.assert_refused(&main, "sites/b.toml:3", "`hosts`");
}
