//! What the demo prints.

use std::net::SocketAddr;

use super::SECONDS_PER_POST;
use super::blog::FEED_PATH;
use super::reader::{KINDS, Kind, Poll};
use crate::cli::failure::{Failure, say};
use crate::tools::bench::report::grouped;
use crate::tools::bench::sample::POSTS_IN_FEED;

pub fn simulating() -> Result<(), Failure> {
    say("To fill the dashboard, a simulated week of made-up blogs and readers goes through the proxy first...")
}

pub fn simulated(polls: u64) -> Result<(), Failure> {
    say(format_args!("That was {} polls. From here on, time is real.\n", grouped(polls)))
}

pub fn dashboard(admin: SocketAddr) -> Result<(), Failure> {
    say(format_args!("\nThe dashboard is at http://{admin}/"))
}

pub fn introduction(blog: SocketAddr, proxy: SocketAddr) -> Result<(), Failure> {
    say(format_args!(
        "A sample blog at http://{blog} publishes every {SECONDS_PER_POST} seconds.\n\
         Its feed holds {POSTS_IN_FEED} posts, and it neither compresses nor answers 304.\n\
         deltafeed stands in front of it at http://{proxy}, and these readers poll it there:\n"
    ))?;
    for Kind { name, about, every, .. } in &KINDS {
        say(format_args!("  {name:<8} every {every:>2}s  {about}"))?;
    }
    say("\nBytes are counted on the socket, both ways, with headers.\n\
         \"Direct\" is the same poll made to the blog itself.\n\
         Ctrl-C stops the demo, which leaves nothing behind.")
}

pub fn things_to_try(proxy: SocketAddr, tag: &str) -> Result<(), Failure> {
    say(format_args!(
        "\nTry these in another terminal: the whole feed, only the posts from now on, and an ordinary page.\n\n  \
         curl -i --compressed http://{proxy}{FEED_PATH}\n  \
         curl -i -H 'A-IM: feed' -H 'If-None-Match: {tag}' http://{proxy}{FEED_PATH}\n  \
         curl -i --compressed http://{proxy}/\n"
    ))?;
    row(["time", "reader", "answer", "posts", "bytes", "direct", "saved so far"])
}

pub fn published(second: u64, title: &str) -> Result<(), Failure> {
    say(format_args!("{second:>4}s  * the blog publishes \"{title}\""))
}

fn row([time, reader, answer, posts, bytes, direct, saved]: [&str; 7]) -> Result<(), Failure> {
    say(format_args!("{time:>5}  {reader:<8} {answer:<20} {posts:>5} {bytes:>7} {direct:>7}  {saved:>17}"))
}

#[derive(Default)]
pub struct Totals {
    polls: u64,
    bytes: u64,
    direct_bytes: u64,
}

impl Totals {
    /// Counts the poll and shows it.
    pub fn add(&mut self, second: u64, kind: &Kind, poll: &Poll) -> Result<(), Failure> {
        self.polls += 1;
        self.bytes += poll.bytes;
        self.direct_bytes += poll.direct_bytes;
        let meaning = match poll.status.as_str() {
            "200" => "whole feed",
            "226" => "delta",
            "304" => "not modified",
            _ => "error",
        };
        let coding = poll.coding.as_ref().map(|coding| format!(", {coding}")).unwrap_or_default();
        let (time, answer) = (format!("{second}s"), format!("{} {meaning}{coding}", poll.status));
        let [posts, bytes, direct] = [poll.posts, poll.bytes, poll.direct_bytes].map(grouped);
        row([&time, kind.name, &answer, &posts, &bytes, &direct, &self.saved()])
    }

    pub fn summary(&self) -> Result<(), Failure> {
        let [polls, bytes, direct] = [self.polls, self.bytes, self.direct_bytes].map(grouped);
        say(format_args!("\n{polls} polls took {bytes} bytes instead of {direct}. Saved: {}.", self.saved()))?;
        say("For your own site: deltafeed serve --upstream http://127.0.0.1:9000")
    }

    fn saved(&self) -> String {
        let saved = self.direct_bytes.saturating_sub(self.bytes);
        format!("{} ({}%)", grouped(saved), saved * 100 / self.direct_bytes.max(1))
    }
}
