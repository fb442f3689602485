//! What the demo prints while it runs in real time.

use std::net::SocketAddr;

use super::FEED_PATH;
use super::blog::SECONDS_PER_POST;
use super::live::READERS;
use crate::net::body::BoxError;
use crate::tools::bench::poller::CountedResponse;
use crate::tools::bench::report::grouped;
use crate::tools::bench::sample::POSTS_IN_FEED;

pub fn introduction(blog: SocketAddr, proxy: SocketAddr) -> String {
    let readers =
        READERS.each_ref().map(|(kind, every, about)| format!("  {:<8} every {every:>2}s  {about}\n", kind.name));
    format!(
        "A sample blog at http://{blog} publishes every {SECONDS_PER_POST} seconds.\n\
         Its feed holds {POSTS_IN_FEED} posts, and it neither compresses nor answers 304.\n\
         deltafeed stands in front of it at http://{proxy}, and these readers poll it there:\n\n{}\n\
         Bytes are counted on the socket, both ways, with headers.\n\
         \"Direct\" is the same poll made to the blog itself.\n\
         Ctrl-C stops the demo, which leaves nothing behind.",
        readers.concat()
    )
}

/// The dashboard's address, commands to try, and the heading of the table of polls.
pub fn reminder(admin: Option<SocketAddr>, proxy: SocketAddr, tag: &str) -> String {
    let dashboard = admin.map(|admin| format!("\nThe dashboard is at http://{admin}/\n")).unwrap_or_default();
    let heading = row(["time", "reader", "answer", "posts", "bytes", "direct", "saved so far"]);
    format!(
        "{dashboard}\n\
         Try these in another terminal: the whole feed, only the posts from now on, and an ordinary page.\n\n  \
         curl -i --compressed http://{proxy}{FEED_PATH}\n  \
         curl -i -H 'A-IM: feed' -H 'If-None-Match: {tag}' http://{proxy}{FEED_PATH}\n  \
         curl -i --compressed http://{proxy}/\n\n{heading}"
    )
}

fn row([time, reader, answer, posts, bytes, direct, saved]: [&str; 7]) -> String {
    format!("{time:>5}  {reader:<8} {answer:<20} {posts:>5} {bytes:>7} {direct:>7}  {saved:>17}")
}

/// The bytes of all polls so far, in both directions, through the proxy and without it.
#[derive(Default)]
pub struct Totals {
    polls: u64,
    bytes: u64,
    direct_bytes: u64,
}

impl Totals {
    /// Counts a poll, and returns its row of the table.
    pub(super) fn add(
        &mut self,
        second: u64,
        reader: &str,
        proxied: &CountedResponse,
        direct: &CountedResponse,
    ) -> Result<String, BoxError> {
        let posts = memchr::memmem::find_iter(&proxied.decoded()?, "<item>").count() as u64;
        let [bytes, direct] = [proxied, direct].map(|response| (response.sent + response.received) as u64);
        self.polls += 1;
        self.bytes += bytes;
        self.direct_bytes += direct;
        let meaning = match proxied.status.as_u16() {
            200 => "whole feed",
            226 => "delta",
            304 => "not modified",
            _ => "error",
        };
        let coding = proxied.coding().map(|coding| format!(", {coding}")).unwrap_or_default();
        let answer = format!("{} {meaning}{coding}", proxied.status.as_str());
        let [posts, bytes, direct] = [posts, bytes, direct].map(grouped);
        Ok(row([&format!("{second}s"), reader, &answer, &posts, &bytes, &direct, &self.saved()]))
    }

    pub fn summary(&self) -> String {
        let [polls, bytes, direct] = [self.polls, self.bytes, self.direct_bytes].map(grouped);
        format!("\n{polls} polls took {bytes} bytes instead of {direct}. Saved: {}.", self.saved())
    }

    fn saved(&self) -> String {
        let saved = self.direct_bytes.saturating_sub(self.bytes);
        format!("{} ({}%)", grouped(saved), saved * 100 / self.direct_bytes.max(1))
    }
}
