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
INSERT INTO tenure_archive VALUES (1, 'intvqcx4h46e7s7xhdocn6whi4', 'zjmcfgnmpjun', 'cdf818194e3a8c32', 8, 8, 1798757150517060, 0);
