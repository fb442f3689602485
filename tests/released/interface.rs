//! Commands, flags, configuration keys, and the members of `--json` that no other test compares.

use crate::fixture::{self, Facts, assert_keeps, shape};
use crate::origin::{Origin, document};
use crate::rig::Folder;

/// The flags in the help of `command` and of all commands below it, each with a mark if it takes a value.
fn flags(folder: &Folder, command: &str) -> Facts {
    let help = folder.run(&format!("{command} --help"));
    let (mut facts, mut section) = (Facts::new(), "");
    for line in help.lines() {
        let indent = line.len() - line.trim_start().len();
        let words: Vec<_> = line.trim_start().split("  ").next().unwrap().split([' ', ',']).collect();
        match (section, indent) {
            (_, 0) if !line.is_empty() => section = line,
            ("Commands:", 2) if words[0] != "help" => facts.extend(flags(folder, &format!("{command} {}", words[0]))),
            (_, 2..=6) if words[0].starts_with('-') => {
                let value = if words.iter().any(|word| word.starts_with('<')) { " VALUE" } else { "" };
                let names = words.iter().filter(|word| word.starts_with('-'));
                facts.extend(names.map(|name| format!("deltafeed{command} {name}{value}")));
            }
            _ => {}
        }
    }
    facts
}

#[test]
fn every_released_command_and_flag_is_still_there() {
    assert_keeps("flags.txt", &flags(&Folder::new(), ""));
}

#[test]
fn every_released_configuration_key_is_still_accepted_with_its_type() {
    let folder = Folder::new();
    let made = rcgen::generate_simple_self_signed(["blog.example".to_owned()]).unwrap();
    folder.write("cert.pem", &made.cert.pem());
    folder.write("key.pem", &made.signing_key.serialize_pem());

    // The keys after the mark are allowed both for an upstream and for some of its paths.
    let keys = fixture::read("every-key.toml");
    let (_, for_paths) = keys.split_once("# From here on").unwrap();
    let keys = format!("{keys}\n[[upstream.feed]]\npath = '/news/*'\n#{for_paths}");
    for store in [
        "path = 'a.db'",
        "url = 'redis://a.example'",
        "url = ['rediss://a.example', 'valkeys://b.example']\nca = 'cert.pem'",
    ] {
        folder.write("proxy.toml", &format!("{keys}\n[store]\nmax_size = '1GiB'\n{store}\n"));
        folder.run("check");
    }
    folder.write("proxy.toml", &fixture::read("every-word.toml"));
    folder.run("check");
}

#[test]
fn bench_and_opml_diff_keep_their_json_members() {
    let folder = Folder::new();
    folder.write("blog/1.xml", &document("rss", "3 2 1", "en").0);
    folder.write("blog/2.xml", &document("rss", "4 3 2", "en").0);
    folder.write("blog/times.tsv", "1.xml\t1767268800\n2.xml\t1767279600\n");
    let mut facts = shape("bench", &folder.json("bench blog --all-readers"));

    let old = document("opml", "4 3 2 1", "en").0;
    folder.write("old.opml", &old);
    let new = document("opml", "5 4+ 3 2", "en").0.replace("3/feed", "3/atom").replace("Boats", "Ships");
    folder.write("new.opml", &new);
    facts.extend(shape("opml diff", &folder.json("opml diff old.opml new.opml")));
    assert_keeps("json-members.txt", &facts);
}

#[test]
#[ignore = "sits out a probe's pauses, and simulates years"]
fn probe_and_the_scenarios_of_bench_keep_their_json_members() {
    const ADDRESS: &str = "127.0.0.1:31231";
    let (_origin, folder) = (Origin::start(ADDRESS), Folder::new());
    let commands = [&format!("probe http://{ADDRESS}/"), "bench --scenario dead-feed", "bench --scenario pause"];
    let name = |command: &str| command.split(" http").next().unwrap().to_owned();
    let facts = commands.iter().flat_map(|command| shape(&name(command), &folder.json(command)));
    // A probe's findings depend on how old the invented posts have become, so only their members count.
    let members = facts.map(|fact| format!("{}: any", fact.rsplit_once(": ").unwrap().0));
    assert_keeps("json-members-slow.txt", &members.collect());
}
