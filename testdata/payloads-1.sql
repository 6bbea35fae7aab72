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
INSERT INTO tenure_archive VALUES (1, 'ttvu5pfx3ffabnxh6rr26vtuqd', 'ed7mkqv5vtyl', 'cdf818194e3a8c32', 9, 9, 1798691024430766, 0);
INSERT INTO tenure_blobs VALUES ('haveaqloevxcgkjpgtxa/obx7a3axwteyys72e5si372ocp', 240, X'D09903CA80C0A6292CA6DACCBF7F9060F50AFE189A437093499E52D2D448C8FF279965DBB132C0BDDCF7A85115D3EF132F1F9DBAA26A72FA263F0FDC12E49B2AB435777D84DCCBF146979DA1BBD19869F2544D8CAA81CF9B28636BB553F50EB0E43C6B8B0759C7158828C93D01D72CC78C239572C1E887A65E43E4743ACE7B8D042F85981E404799BE195940714FC60246617872E129D296BE8D8E64629CD4B4A9C1AD90AC69FF11B02C900CA3619FCDDC7A94B1BC23FF0026198E4B3EA3AF61666BA775A36E7F5F261A2CF39F07FAA54B4A0C4EFEC751B3F26EB9D5DD7A771D71BD225323DF8EBAAB32F3B220899A50');
INSERT INTO tenure_blobs VALUES ('haveaqloevxcgkjpgtxa/u6gcbl36p6uh3e7eorc634hcnl', 240, X'22B2EC0EC8F068FB75C399022764F9F1FE9CCEA2A860CC47B644F10F09DB999FA3CD76CBEC6B0A82406EB0FCEA4D04E43E7DECD0C0FEAB88C3E0E103D97C63282640C951D09F4F7FE5D6D8B086BBC9BDC17A80D9D7D7F406B37AADA8F23D8ECBBC0044C7998B50440544E419D7469E87EC2DD6F3927D78D8CF6EE235B67234169AFC57512E408BA9B6D52276B49945660E94D58EF3D586CA6E4E732495E20F89B0FF8AB1EC69FE6C221540206B88C23DC0C82828D4DF33FC328C5A599ABF3577717343C0EFED36A1F4C2671A7D4E3B095DFB83D6644FB575E641E3DED999107F6A807F9077049715418F4AC8E670446A');
