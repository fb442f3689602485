//! A blog whose feed is a window on its newest posts. Posts are numbered from 1 as they are published.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Page, Time, http_date};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Rss,
    /// RSS 1.0, with an `rdf:Seq`.
    Rdf,
    Atom,
    Json,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Rss, Self::Rdf, Self::Atom, Self::Json];

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Rss => "application/rss+xml",
            Self::Rdf => "application/rdf+xml",
            Self::Atom => "application/atom+xml",
            Self::Json => "application/feed+json",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Blog {
    pub format: Format,
    pub title: String,
    /// How many posts the feed shows; 5 unless set.
    pub window: usize,
    pub oldest_first: bool,
    /// Whether items say when they were published.
    pub dated: bool,
    /// How often each post has been edited, by its number.
    posts: BTreeMap<u32, u32>,
    published: u32,
    builds: u32,
}

impl Blog {
    pub fn new(format: Format) -> Self {
        let (title, posts) = ("Field notes".to_owned(), BTreeMap::new());
        Self { format, title, window: 5, oldest_first: false, dated: true, posts, published: 0, builds: 0 }
    }

    pub fn rss() -> Self {
        Self::new(Format::Rss)
    }

    pub fn with_posts(mut self, count: u32) -> Self {
        self.publish(count);
        self
    }

    pub fn publish(&mut self, count: u32) -> &mut Self {
        self.posts.extend((1..=count).map(|n| (self.published + n, 0)));
        self.published += count;
        self.rebuild()
    }

    /// The title goes from `Post 3` to `Post 3, edit 1`, and so on.
    pub fn edit(&mut self, post: u32) -> &mut Self {
        *self.posts.get_mut(&post).expect("no such post") += 1;
        self.rebuild()
    }

    /// An older post, if there is one, fills the gap.
    pub fn delete(&mut self, post: u32) -> &mut Self {
        self.posts.remove(&post).expect("no such post");
        self.rebuild()
    }

    /// Changes only the stamps, which JSON Feed doesn't have.
    pub fn rebuild(&mut self) -> &mut Self {
        self.builds += 1;
        self
    }

    /// The posts in the feed, in its order.
    pub fn shown(&self) -> Vec<u32> {
        let mut shown: Vec<_> = self.posts.keys().rev().take(self.window).copied().collect();
        if self.oldest_first {
            shown.reverse();
        }
        shown
    }

    pub fn page(&self) -> Page {
        Page::new(self.format.media_type(), self.render())
    }

    pub fn render(&self) -> String {
        self.render_posts(&self.shown())
    }

    /// A feed of just these posts, in this order.
    pub fn render_posts(&self, posts: &[u32]) -> String {
        let (title, built) = (&self.title, hour(self.builds));
        let items: Vec<_> = posts.iter().map(|&post| self.item(post)).collect();
        let items = items.join(if self.format == Format::Json { ",\n" } else { "\n" });
        match self.format {
            Format::Rss => format!(
                r#"<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0"><channel>
<title>{title}</title><link>http://blog.example/</link><description>Seen on walks</description>
<lastBuildDate>{}</lastBuildDate>
{items}
</channel></rss>
"#,
                http_date(built)
            ),
            Format::Rdf => format!(
                r#"<?xml version="1.0" encoding="UTF-8"?>
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns="http://purl.org/rss/1.0/"
  xmlns:dc="http://purl.org/dc/elements/1.1/">
<channel rdf:about="http://blog.example/">
<title>{title}</title><link>http://blog.example/</link><description>Seen on walks</description>
<dc:date>{}</dc:date>
<items><rdf:Seq>
{}</rdf:Seq></items>
</channel>
{items}
</rdf:RDF>
"#,
                iso_date(built),
                posts.iter().map(|&post| format!("<rdf:li rdf:resource=\"{}\"/>\n", url(post))).collect::<String>()
            ),
            Format::Atom => format!(
                r#"<?xml version="1.0" encoding="UTF-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
<title>{title}</title><id>http://blog.example/</id>
<updated>{}</updated>
{items}
</feed>
"#,
                iso_date(built)
            ),
            Format::Json => format!(
                r#"{{"version": "https://jsonfeed.org/version/1.1", "title": "{title}", "items": [
{items}
], "language": "en"}}
"#
            ),
        }
    }

    fn item(&self, post: u32) -> String {
        let title = match self.posts[&post] {
            0 => format!("Post {post}"),
            edits => format!("Post {post}, edit {edits}"),
        };
        let (url, text) = (url(post), format!("On walk {post} a heron stood by the café, and did nothing at all."));
        let date = |element: &str, date: String| match self.dated {
            true => format!("<{element}>{date}</{element}>"),
            false => String::new(),
        };
        let (rfc, iso) = (http_date(hour(post)), iso_date(hour(post)));
        match self.format {
            Format::Rss => {
                let date = date("pubDate", rfc);
                format!("<item><title>{title}</title><guid>{url}</guid>{date}<description>{text}</description></item>")
            }
            Format::Rdf => {
                let fields = format!("<title>{title}</title><link>{url}</link>{}", date("dc:date", iso));
                format!("<item rdf:about=\"{url}\">{fields}<description>{text}</description></item>")
            }
            Format::Atom => {
                let date = date("published", iso);
                format!("<entry><title>{title}</title><id>{url}</id>{date}<summary>{text}</summary></entry>")
            }
            Format::Json => {
                let mut item = json!({ "id": url, "title": title, "content_text": text });
                if self.dated {
                    item["date_published"] = iso.into();
                }
                item.to_string()
            }
        }
    }
}

impl From<&Blog> for Page {
    fn from(blog: &Blog) -> Self {
        blog.page()
    }
}

impl From<&mut Blog> for Page {
    fn from(blog: &mut Blog) -> Self {
        blog.page()
    }
}

fn url(post: u32) -> String {
    format!("http://blog.example/posts/{post}")
}

/// Gives the time that lies that many hours into 2025.
fn hour(count: u32) -> Time {
    Time::from_seconds(1_735_689_600 + 3600 * i64::from(count))
}

fn iso_date(time: Time) -> String {
    jiff::Timestamp::from_second(time.seconds()).unwrap().to_string()
}
