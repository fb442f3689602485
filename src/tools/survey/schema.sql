-- docs/survey.md describes the columns. Times are seconds since 1970.

CREATE TABLE listing (handle TEXT, feed_url TEXT, site_url TEXT, title TEXT);
CREATE UNIQUE INDEX listing_once ON listing (ifnull(site_url, ''), ifnull(feed_url, ''), ifnull(handle, ''));

CREATE TABLE sample (
    site_url TEXT PRIMARY KEY NOT NULL,
    position INTEGER NOT NULL,
    simhash TEXT NOT NULL,
    distance INTEGER
);

CREATE TABLE fetch (
    site_url TEXT PRIMARY KEY NOT NULL,
    fetched_at INTEGER NOT NULL,
    status INTEGER,
    final_url TEXT,
    error TEXT,
    headers TEXT,
    wire_bytes INTEGER,
    is_cut INTEGER,
    body BLOB
);

CREATE TABLE feed_fetch (
    site_url TEXT PRIMARY KEY NOT NULL,
    feed_url TEXT,
    fetched_at INTEGER NOT NULL,
    status INTEGER,
    final_url TEXT,
    error TEXT,
    headers TEXT,
    wire_bytes INTEGER,
    is_cut INTEGER,
    again_status INTEGER,
    again_error TEXT,
    again_headers TEXT,
    again_wire_bytes INTEGER,
    body BLOB
);
CREATE INDEX feed_fetch_by_feed ON feed_fetch (feed_url);

CREATE TABLE page (
    site_url TEXT PRIMARY KEY NOT NULL,
    final_url TEXT NOT NULL,
    from_feed INTEGER NOT NULL,
    title TEXT,
    feed_ours TEXT,
    feed_parrot TEXT,
    feed_first TEXT,
    feed_same_host TEXT
);

CREATE TABLE page_link (
    site_url TEXT NOT NULL,
    position INTEGER NOT NULL,
    in_head INTEGER NOT NULL,
    rel TEXT,
    type TEXT,
    title TEXT,
    href TEXT NOT NULL,
    url TEXT,
    is_feed INTEGER NOT NULL,
    PRIMARY KEY (site_url, position)
);

CREATE TABLE page_anchor (
    site_url TEXT NOT NULL,
    position INTEGER NOT NULL,
    href TEXT NOT NULL,
    url TEXT,
    text TEXT NOT NULL,
    PRIMARY KEY (site_url, position)
);

CREATE TABLE meta (
    site_url TEXT PRIMARY KEY NOT NULL,
    page_title TEXT,
    page_description TEXT,
    feed_title TEXT,
    feed_description TEXT,
    page_is_item INTEGER NOT NULL
);

CREATE TABLE feed (
    final_url TEXT PRIMARY KEY NOT NULL,
    items INTEGER NOT NULL,
    coding TEXT,
    wire_bytes INTEGER NOT NULL,
    gzip_saves INTEGER NOT NULL,
    again_wire_bytes INTEGER,
    answers_304 INTEGER,
    deltas INTEGER NOT NULL,
    hints INTEGER NOT NULL,
    max_age INTEGER
);

-- Where the steps stand.
CREATE TABLE source (url TEXT PRIMARY KEY NOT NULL, next_page INTEGER);
CREATE TABLE robots (url TEXT PRIMARY KEY NOT NULL, fetched_at INTEGER NOT NULL, body BLOB NOT NULL);
CREATE TABLE host_pause (host TEXT PRIMARY KEY NOT NULL, until INTEGER NOT NULL);
CREATE TABLE analysis (fetched TEXT NOT NULL);
