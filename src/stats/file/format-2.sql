-- Format 2 adds figures by `slot`, which numbers five minutes since 1970. An older slot stands for up to ten days.
--
-- `span` and `sent_N` in `roll` are no longer used. They stay so that a draining process of format 1 can still save.

-- When counting by slot began. In a migrated file that is later than `beginning`.
CREATE TABLE slots_beginning (only INTEGER PRIMARY KEY CHECK (only = 0), millisecond INTEGER NOT NULL) STRICT;

CREATE TABLE reader_slots (slot INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;

-- Each feed's slots, as stats/timeline.rs encodes them. They move on from `usage_day` to `usage_month`, so that most
-- flushes rewrite only the first. `usage_year` takes the buckets that have expired from `usage`.
CREATE TABLE usage_day (id INTEGER PRIMARY KEY, timeline BLOB NOT NULL) STRICT;
CREATE TABLE usage_month (id INTEGER PRIMARY KEY, timeline BLOB NOT NULL) STRICT;
CREATE TABLE usage_year (id INTEGER PRIMARY KEY, timeline BLOB NOT NULL) STRICT;
