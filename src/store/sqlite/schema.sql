-- Format 1. Times are Unix milliseconds; packed values are described in docs/architecture.md.

CREATE TABLE feed (
    id         INTEGER PRIMARY KEY,
    key        TEXT NOT NULL UNIQUE,
    site       INTEGER NOT NULL,
    seq        INTEGER NOT NULL,
    date       INTEGER NOT NULL,
    head       TEXT NOT NULL,
    notes      TEXT NOT NULL,
    next_fetch INTEGER
) STRICT;
CREATE INDEX feed_due ON feed (next_fetch) WHERE next_fetch IS NOT NULL;
CREATE INDEX feed_site ON feed (site);

-- How many feeds each site has; site 0 stands for all.
CREATE TABLE census (
    site  INTEGER PRIMARY KEY,
    feeds INTEGER NOT NULL
) STRICT;
CREATE TRIGGER feed_added AFTER INSERT ON feed BEGIN
    INSERT INTO census VALUES (0, 1), (new.site, 1) ON CONFLICT DO UPDATE SET feeds = feeds + 1;
END;
CREATE TRIGGER feed_removed AFTER DELETE ON feed BEGIN
    UPDATE census SET feeds = feeds - 1 WHERE site IN (0, old.site);
    DELETE FROM census WHERE site = old.site AND feeds = 0;
END;

-- Apart from `feed`, whose rows are rewritten at every fetch.
CREATE TABLE contents (
    feed   INTEGER PRIMARY KEY,
    packed BLOB NOT NULL
) STRICT;

-- The earliest version that has a tag (kind 0) or a date (kind 1).
CREATE TABLE version_name (
    feed INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    name INTEGER NOT NULL,
    seq  INTEGER NOT NULL,
    PRIMARY KEY (feed, kind, name)
) STRICT, WITHOUT ROWID;

-- What changed in each of the latest versions, in numbers of items.
CREATE TABLE revision (
    feed         INTEGER NOT NULL,
    seq          INTEGER NOT NULL,
    date         INTEGER NOT NULL,
    tag          INTEGER NOT NULL,
    items        INTEGER NOT NULL,
    arrived      INTEGER NOT NULL,
    edited       INTEGER NOT NULL,
    scrolled_off INTEGER NOT NULL,
    withdrawn    INTEGER NOT NULL,
    gap          INTEGER NOT NULL,
    oldest       INTEGER,
    PRIMARY KEY (feed, seq)
) STRICT, WITHOUT ROWID;

-- Rows are added oldest item first, so `id` is the order of leaving. An item is owed to a base before
-- `changed`, and to one from `resent_from` up to `owed_until`, which is never less than `changed`.
CREATE TABLE departed (
    id          INTEGER PRIMARY KEY,
    feed        INTEGER NOT NULL,
    item        BLOB NOT NULL,
    changed     INTEGER NOT NULL,
    changed_on  INTEGER NOT NULL,
    updates     INTEGER NOT NULL,
    rank        INTEGER NOT NULL,
    page        INTEGER NOT NULL,
    withdrawn   INTEGER NOT NULL,
    owed_until  INTEGER NOT NULL,
    resent_from INTEGER,
    left_seq    INTEGER NOT NULL,
    left_at     INTEGER NOT NULL,
    size        INTEGER NOT NULL,
    packed      BLOB
) STRICT;
CREATE UNIQUE INDEX departed_item ON departed (feed, item);
CREATE INDEX departed_owed ON departed (feed, owed_until, rank, item) WHERE packed IS NOT NULL;
CREATE INDEX departed_withdrawn ON departed (feed, owed_until) WHERE withdrawn AND packed IS NOT NULL;
CREATE INDEX departed_page ON departed (feed, page) WHERE packed IS NOT NULL;
CREATE INDEX departed_left ON departed (feed, left_at) WHERE packed IS NOT NULL;

-- Bases for byte deltas: an unbroken run of versions up to the current one, which has no patch.
CREATE TABLE document (
    feed        INTEGER NOT NULL,
    seq         INTEGER NOT NULL,
    tag         INTEGER NOT NULL,
    sha256      BLOB NOT NULL,
    replaced_at INTEGER,
    patch       BLOB,
    UNIQUE (feed, seq)
) STRICT;

-- The headers, comma-separated, that are part of the key of the feeds at a URL.
CREATE TABLE varies (
    key   TEXT PRIMARY KEY,
    names TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Purges and erasures, for other processes and for this one after a restart.
CREATE TABLE notice (
    stamp   INTEGER PRIMARY KEY,
    kind    INTEGER NOT NULL,
    subject INTEGER NOT NULL,
    UNIQUE (kind, subject)
) STRICT;
