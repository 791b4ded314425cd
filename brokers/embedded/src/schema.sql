-- Version 1 of the embedded queue. contents.rs migrates it.
-- Times are epoch milliseconds on the file's own clock.

-- How far trials have moved that clock ahead of the system's.
CREATE TABLE clock (skipped INTEGER NOT NULL);
INSERT INTO clock VALUES (0);

CREATE TABLE queues (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    fifo INTEGER NOT NULL,
    visibility INTEGER NOT NULL,
    dead_letters INTEGER REFERENCES queues,
    max_receives INTEGER NOT NULL
);

CREATE TABLE messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    queue INTEGER NOT NULL,
    -- Its group, on a FIFO queue only.
    line TEXT,
    -- False while an earlier message of its line is on the queue.
    first INTEGER NOT NULL,
    visible_at INTEGER NOT NULL,
    receives INTEGER NOT NULL,
    first_received_at INTEGER
);
CREATE INDEX due ON messages (queue, visible_at) WHERE first;
CREATE INDEX lines ON messages (queue, line, seq) WHERE line IS NOT NULL;

-- Apart from messages, so that a receive does not rewrite a body.
CREATE TABLE contents (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    sent_at INTEGER NOT NULL,
    moved_from TEXT,
    deduplication_id TEXT,
    group_id TEXT,
    trace TEXT,
    attributes TEXT,
    body TEXT NOT NULL
);

-- Deduplication ids, idempotency records and parked keys.
CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires INTEGER) WITHOUT ROWID;
CREATE INDEX expiry ON state (expires) WHERE expires IS NOT NULL;
