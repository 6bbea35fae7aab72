CREATE TABLE tenure_archive (
    version  BIGINT NOT NULL,
    id       TEXT NOT NULL PRIMARY KEY,
    store    TEXT NOT NULL,
    cluster  TEXT NOT NULL,
    token    BIGINT NOT NULL,
    position BIGINT NOT NULL,
    written  BIGINT NOT NULL,
    squeezed BIGINT NOT NULL
);
CREATE TABLE tenure_tallies (
    sort  TEXT NOT NULL,
    place TEXT NOT NULL,
    state TEXT NOT NULL,
    count BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    PRIMARY KEY (sort, place, state)
);
CREATE TABLE tenure_jobs (
    queue       TEXT NOT NULL,
    id          TEXT NOT NULL,
    incarnation BIGINT NOT NULL,
    position    BIGINT NOT NULL,
    revision    BIGINT NOT NULL,
    finished    BIGINT NOT NULL,
    state       TEXT NOT NULL,
    kind        TEXT NOT NULL,
    tenant      TEXT NOT NULL,
    schedule    TEXT NOT NULL,
    batch       TEXT NOT NULL,
    is_run      BIGINT NOT NULL,
    size        BIGINT NOT NULL,
    words       TEXT NOT NULL,
    cause       TEXT NOT NULL,
    labels      TEXT NOT NULL,
    blobs       TEXT NOT NULL,
    value       BLOB,
    parts       BLOB,
    many        BLOB,
    PRIMARY KEY (queue, id, incarnation, finished)
);
CREATE INDEX tenure_jobs_newest ON tenure_jobs (queue, incarnation, position, id, finished) WHERE size > 0;
CREATE INDEX tenure_jobs_successes ON tenure_jobs (queue, finished) WHERE state = 'succeeded';
CREATE INDEX tenure_jobs_others ON tenure_jobs (queue, state, finished) WHERE state <> 'succeeded';
CREATE INDEX tenure_jobs_others_by_id ON tenure_jobs (queue, state, id, incarnation) WHERE state <> 'succeeded';
CREATE INDEX tenure_jobs_others_newest ON tenure_jobs (queue, state, incarnation, position, id) WHERE state <> 'succeeded';
CREATE INDEX tenure_jobs_tenant ON tenure_jobs (queue, tenant, incarnation, position, id) WHERE tenant <> '';
CREATE INDEX tenure_jobs_schedule ON tenure_jobs (queue, schedule, incarnation, position, id) WHERE schedule <> '';
CREATE INDEX tenure_jobs_batch ON tenure_jobs (queue, batch, incarnation, position, id) WHERE batch <> '';
CREATE TABLE tenure_job_labels (
    value       TEXT NOT NULL,
    name        TEXT NOT NULL,
    queue       TEXT NOT NULL,
    id          TEXT NOT NULL,
    incarnation BIGINT NOT NULL,
    position    BIGINT NOT NULL,
    PRIMARY KEY (value, name, queue, id, incarnation)
);
CREATE INDEX tenure_job_labels_newest ON tenure_job_labels (value, name, queue, incarnation, position, id);
CREATE TABLE tenure_batches (
    queue       TEXT NOT NULL,
    id          TEXT NOT NULL,
    incarnation BIGINT NOT NULL,
    position    BIGINT NOT NULL,
    revision    BIGINT NOT NULL,
    finished    BIGINT NOT NULL,
    state       TEXT NOT NULL,
    kind        TEXT NOT NULL,
    tenant      TEXT NOT NULL,
    schedule    TEXT NOT NULL,
    batch       TEXT NOT NULL,
    is_run      BIGINT NOT NULL,
    size        BIGINT NOT NULL,
    words       TEXT NOT NULL,
    cause       TEXT NOT NULL,
    labels      TEXT NOT NULL,
    blobs       TEXT NOT NULL,
    value       BLOB,
    parts       BLOB,
    many        BLOB,
    PRIMARY KEY (queue, id, incarnation, finished)
);
CREATE INDEX tenure_batches_newest ON tenure_batches (queue, incarnation, position, id) WHERE size > 0;
CREATE INDEX tenure_batches_finished ON tenure_batches (queue, finished) WHERE size > 0;
CREATE TABLE tenure_ticks (
    queue       TEXT NOT NULL,
    schedule    TEXT NOT NULL,
    incarnation BIGINT NOT NULL,
    first       BIGINT NOT NULL,
    fate        TEXT NOT NULL,
    last        BIGINT NOT NULL,
    count       BIGINT NOT NULL,
    PRIMARY KEY (queue, schedule, incarnation, first, fate)
);
CREATE INDEX tenure_ticks_last ON tenure_ticks (queue, last);
CREATE TABLE tenure_events (
    topic    TEXT NOT NULL,
    number   BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    id       TEXT NOT NULL,
    time     BIGINT NOT NULL,
    size     BIGINT NOT NULL,
    blobs    TEXT NOT NULL,
    metadata BLOB,
    payload  BLOB,
    PRIMARY KEY (topic, number, revision)
);
CREATE INDEX tenure_events_id ON tenure_events (id, topic);
CREATE INDEX tenure_events_time ON tenure_events (topic, time, number) WHERE size > 0;
CREATE TABLE tenure_event_labels (
    value    TEXT NOT NULL,
    name     TEXT NOT NULL,
    topic    TEXT NOT NULL,
    number   BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    PRIMARY KEY (value, name, topic, number, revision)
);
CREATE INDEX tenure_event_labels_event ON tenure_event_labels (topic, number, revision);
CREATE TABLE tenure_calls (
    webhook  TEXT NOT NULL,
    time     BIGINT NOT NULL,
    number   BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    event_id TEXT NOT NULL,
    call_id  TEXT NOT NULL,
    failed   BIGINT NOT NULL,
    size     BIGINT NOT NULL,
    line     BLOB,
    PRIMARY KEY (webhook, time, number)
);
CREATE INDEX tenure_calls_event ON tenure_calls (webhook, event_id, time, number) WHERE size > 0;
CREATE INDEX tenure_calls_many ON tenure_calls (webhook, call_id, time, number) WHERE call_id <> '';
CREATE INDEX tenure_calls_failed ON tenure_calls (webhook, time, number) WHERE failed = 1;
CREATE TABLE tenure_audit (
    id    TEXT NOT NULL PRIMARY KEY,
    time  BIGINT NOT NULL,
    size  BIGINT NOT NULL,
    value BLOB
);
CREATE INDEX tenure_audit_time ON tenure_audit (time);
CREATE TABLE tenure_samples (
    minute    BIGINT NOT NULL PRIMARY KEY,
    succeeded BIGINT NOT NULL DEFAULT 0,
    failed    BIGINT NOT NULL DEFAULT 0,
    scheduled BIGINT NOT NULL DEFAULT 0,
    ready     BIGINT NOT NULL DEFAULT 0,
    running   BIGINT NOT NULL DEFAULT 0,
    lag       BIGINT NOT NULL DEFAULT 0
);
CREATE TABLE tenure_blobs (
    name TEXT NOT NULL PRIMARY KEY,
    size BIGINT NOT NULL,
    data BLOB
);
CREATE TABLE tenure_blob_names (
    name  TEXT NOT NULL PRIMARY KEY,
    count BIGINT NOT NULL
);
INSERT INTO tenure_archive VALUES (1, 'agb234bedf3fxlcb2mlpbmo6im', 'cv5cxnfkqrh5', 'cdf818194e3a8c32', 9, 9, 1798757150036468, 0);
INSERT INTO tenure_blobs VALUES ('haveaqloevxcgkjpgtxa/4dzus2epjlbsnil2ysquuoyyhu', 240, X'FD36AB91863E90FB216001A4B2452E0CDBDEDABB9ABC580019CBB80F0E9BE64CEF10240E1E7AB38219A61CA498DF078FFB25F7EA48195B240F6398128D2A38EE143F6F54F1C3D350722A178D81113A7C6FD378EA13A56E7584E6D6D8DD98D4F8B05C6A1B107E7D33E5ADCC0D61487F8EF9D30E646AF28BA8E5F048BC0C5E9642AB325E3F678E4745B8F2056E11E006F5BCCB1861E495B928BD0BB3FF98C06E039B8DA20C840ADFEDC57B8E2EE0E333E7D456317363083DC7DD4E87A8DD563407E2E54435366CB9A402C5ED145BD147DFEB7EB3D6B83C5197937699D0E2AA95F1E0B481FD82E451DDED5A5090043DA32D');
INSERT INTO tenure_blobs VALUES ('haveaqloevxcgkjpgtxa/weuhkah3zundqkdfldgrju7coq', 240, X'166B7EA9F3274EAC3E50BDCA8BD08348760496D2E0460C479EF16AC96256BCFB1962B52E42742ECD1BE709E80AADC92C1ADE0D342FCA5015054FB987E99C9AA14CCDF23BE057EAD50CF192BA372091C3BA68AF00BC35ED91E5BF95E0ED2FB51D0EE99EF69DEAC4159035D41C6554550D5E760CAC014F712784165488E67FDF7C12BE73010CD7C3A786C83B9676C765ED9D2C391337A3862E87383170D6FFEEC3FDD9B46A66A760E7473AA96E4BB2C09731759345588A7C6F8078F4E1CE9A9421D564D24A706C399A4CCC462E8D569B9383A95EA52888E5C5859936734BE7536ABC43EA12CBB9AD969CB23202FCD2DB65');
