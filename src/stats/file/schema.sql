-- Times are Unix seconds unless named otherwise. A `day` counts from 1970, and a `span` numbers a bucket of ten days.

CREATE TABLE beginning (only INTEGER PRIMARY KEY CHECK (only = 0), millisecond INTEGER NOT NULL) STRICT;

-- The stamp of the store's last erasure notice that was applied to this file.
CREATE TABLE heeded (only INTEGER PRIMARY KEY CHECK (only = 0), stamp INTEGER NOT NULL) STRICT;

-- The site's figures, in rows that are `grain` seconds long.
CREATE TABLE series (
    grain INTEGER NOT NULL,
    start INTEGER NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (grain, start)
) STRICT;

CREATE TABLE readers (span INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;

-- The part of each feed that is loaded at the start. `sent_N` is the bytes sent in the Nth bucket before `span`.
CREATE TABLE roll (
    id INTEGER PRIMARY KEY,
    origin TEXT NOT NULL,
    day INTEGER NOT NULL,
    trouble_since INTEGER,
    span INTEGER NOT NULL DEFAULT 0,
    sent_0 REAL NOT NULL DEFAULT 0,
    sent_1 REAL NOT NULL DEFAULT 0,
    sent_2 REAL NOT NULL DEFAULT 0,
    sent_3 REAL NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE feeds (
    id INTEGER PRIMARY KEY,
    -- The shown address and the title, in lower case.
    searchable TEXT NOT NULL,
    key TEXT NOT NULL,
    title TEXT,
    first_noted INTEGER NOT NULL,
    size INTEGER NOT NULL,
    version INTEGER NOT NULL,
    last_post INTEGER NOT NULL,
    whole_only TEXT,
    trouble TEXT,
    suspended TEXT
) STRICT;

CREATE TABLE usage (id INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;
