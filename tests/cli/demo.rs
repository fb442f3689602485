//! `deltafeed demo`.

use super::{Folder, Outcome};

#[test]
fn the_demo_shows_a_delta_with_just_the_new_post_and_leaves_nothing_behind() {
    let folder = Folder::new();
    let Outcome { status, stdout, stderr } = folder.run("demo --seconds 4 --listen 127.0.0.1:0");
    assert_eq!((status, stderr.as_str()), (Some(0), ""));
    let words = stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "-H 'A-IM: feed' -H 'If-None-Match: \"",
        "2s delta 226 delta, gzip 1 ",
        "2s classic 200 whole feed, gzip 10 ",
        "4s delta 304",
        "4s classic 304",
        "Saved: ",
    ] {
        assert!(words.contains(expected), "no {expected:?} in:\n{stdout}");
    }
    assert!(folder.files().is_empty());
}
