-- Tenure's outbox, version 1. Run it in one transaction, on PostgreSQL 13 or later.

DO $$ BEGIN
    IF current_setting('server_encoding') <> 'UTF8' THEN
        RAISE 'tenure: this database has the encoding %, and an outbox needs UTF8', current_setting('server_encoding');
    END IF;
    -- CREATE SCHEMA IF NOT EXISTS would need the right to create one, even if an administrator has done that.
    IF to_regnamespace('tenure') IS NULL THEN
        CREATE SCHEMA tenure;
    END IF;
END $$;

-- One row, which seldom changes.
CREATE TABLE tenure.setup (
    version  integer PRIMARY KEY,
    id       text,                          -- the first relay sets these two
    store    text,
    encrypts boolean NOT NULL DEFAULT false -- the store takes nothing from a Go process without its key
);
INSERT INTO tenure.setup (version) VALUES (1);

-- One row, which each transaction of the relay locks and checks.
CREATE TABLE tenure.relay (
    one         boolean PRIMARY KEY DEFAULT true CHECK (one),
    holder      text,
    cluster     text,
    seen        timestamptz,
    last_ticket bigint NOT NULL DEFAULT 0,
    stored      bigint NOT NULL DEFAULT 0, -- etcd has had the rows up to this ticket
    reached     bigint NOT NULL DEFAULT 0, -- the most that stored has been, before any restore of etcd
    pruned      bigint NOT NULL DEFAULT 0  -- those up to this one have been deleted
) WITH (fillfactor = 10);
INSERT INTO tenure.relay DEFAULT VALUES;

CREATE TABLE tenure.outbox (
    -- 0 while the row waits, -1 while it is held, -2 if it is refused, and otherwise its place in the order of relaying.
    ticket       bigint NOT NULL DEFAULT 0,
    id           bigint GENERATED ALWAYS AS IDENTITY,
    created      timestamptz NOT NULL DEFAULT clock_timestamp(),
    taken        timestamptz,
    from_go      boolean NOT NULL DEFAULT false,
    sort         text NOT NULL, -- job, event or signal; a CHECK would cost each insert a third more
    request      text NOT NULL,
    sealed       bytea, -- the whole request, encrypted; the column above then has no content
    generated_id text,
    met          text,  -- the id of the job or the event that it was a duplicate of
    owner        text,  -- "tenant NAME" or "topic NAME", for erasing
    problem      text,
    hold         text,  -- a held row's line, and the keys of the rows that must not pass it
    order_key    text,
    run_key      text,
    PRIMARY KEY (ticket, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 100000);
CREATE INDEX ON tenure.outbox (owner) WHERE owner IS NOT NULL;
CREATE INDEX ON tenure.outbox (hold, id) WHERE hold IS NOT NULL;
CREATE INDEX ON tenure.outbox (order_key, id) WHERE order_key IS NOT NULL;
CREATE INDEX ON tenure.outbox (run_key, id) WHERE run_key IS NOT NULL;

-- To mend a row, update its request here, and run "tenure outbox retry".
CREATE VIEW tenure.refused AS
    SELECT id, created, sort, problem, request FROM tenure.outbox WHERE ticket = -2;

-- The transactions that handlers and steps have run once.
CREATE TABLE tenure.once (
    key     text PRIMARY KEY,
    queue   bytea NOT NULL,
    job     bytea NOT NULL,
    owner   text,
    result  bytea,
    checked timestamptz NOT NULL DEFAULT now(),
    settled boolean NOT NULL DEFAULT false -- its job will not be attempted again
);
CREATE INDEX ON tenure.once (settled, checked);
CREATE INDEX ON tenure.once (owner) WHERE owner IS NOT NULL;

-- Checks what can be checked without the store, adds the row, and returns its id.
CREATE FUNCTION tenure.add(sort text, request text, types jsonb, required text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    member    record;
    wanted    text;
    names     jsonb := '{}';
    generated text;
    problem   text;
    readable  text := request;
BEGIN
    IF octet_length(request) > 48 * 1024 * 1024 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('tenure: the %s is larger than 48 MiB', sort);
    END IF;
    IF strpos(request, E'\\u0000') > 0 THEN
        -- JSON can have that character, but PostgreSQL's functions refuse it. An escaped backslash must not be taken for its start.
        readable := replace(replace(request, E'\\\\', E'\\u005c'), E'\\u0000', E'\\ufffd');
    END IF;
    IF json_typeof(readable::json) IS DISTINCT FROM 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('tenure: the %s must be a JSON object', sort);
    END IF;

    FOR member IN SELECT key, value, json_typeof(value) AS type FROM json_each(readable::json) LOOP
        wanted := types ->> member.key;
        IF wanted IS NULL THEN
            problem := format('has the unknown key %L; the keys are %s', left(member.key, 80),
                              (SELECT string_agg(key, ', ' ORDER BY key) FROM jsonb_object_keys(types) key));
        ELSIF member.type = 'null' THEN
            CONTINUE;
        ELSIF wanted = 'payload' THEN
            IF octet_length(member.value::text) > 16 * 1024 * 1024 THEN
                problem := format('has %s of more than 16 MiB', member.key);
            END IF;
        ELSIF member.type <> replace(wanted, 'name', 'string') THEN
            problem := format('has %s as a JSON %s, and that must be a JSON %s', member.key, member.type, replace(wanted, 'name', 'string'));
        ELSIF wanted = 'name' AND octet_length(member.value #>> '{}') > 256 THEN
            problem := format('has %s of more than 256 bytes', member.key);
        ELSIF wanted = 'name' AND member.value #>> '{}' <> '' THEN
            names := names || jsonb_build_object(member.key, member.value);
        ELSIF member.key = 'start' AND member.value ->> 'tenant' <> '' THEN
            names := names || jsonb_build_object('tenant', member.value ->> 'tenant');
        END IF;
        EXIT WHEN problem IS NOT NULL;
    END LOOP;
    IF problem IS NULL AND NOT names ?& required THEN
        problem := 'needs ' || array_to_string(required, ' and ');
    END IF;
    IF problem IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('tenure: the %s %s', sort, problem);
    END IF;

    IF NOT names ? 'id' THEN
        -- A UUID of version 7: the milliseconds, the version, and the rest of a random one.
        generated := (lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0')
                      || '7' || substr(gen_random_uuid()::text, 16))::uuid;
    END IF;
    INSERT INTO tenure.outbox (sort, request, generated_id, owner)
    VALUES (sort, request, generated, coalesce('tenant ' || (names ->> 'tenant'), 'topic ' || (names ->> 'topic')));
    RETURN coalesce(names ->> 'id', generated);
END $$;

-- These take the JSON of the API's jobs/enqueue, events/publish and workflows/signal, and return the id of the job, the event or the run.
CREATE FUNCTION tenure.enqueue(job text) RETURNS text LANGUAGE sql AS $$
    SELECT tenure.add('job', job, '{
        "queue": "name", "kind": "name", "args": "payload", "workflow": "boolean", "tenant": "name", "labels": "object",
        "expires": "string", "priority": "number", "concurrency_key": "name", "key_limit": "number", "timeout": "string",
        "max_attempts": "number", "backoff": "string", "max_backoff": "string", "max_lost": "number",
        "on_failure": "object", "on_cancel": "object", "id": "name", "batch": "name", "at": "string", "in": "string",
        "unique_key": "name", "unique_args": "boolean", "debounce": "string", "debounce_key": "name", "debounce_max": "string"
    }', '{kind}')
$$;

CREATE FUNCTION tenure.publish(event text) RETURNS text LANGUAGE sql AS $$
    SELECT tenure.add('event', event, '{
        "topic": "name", "type": "name", "id": "name", "ordering_key": "name", "labels": "object", "content_type": "name",
        "data": "payload", "data_base64": "string"
    }', '{topic,type}')
$$;

CREATE FUNCTION tenure.signal(signal text) RETURNS text LANGUAGE sql AS $$
    SELECT tenure.add('signal', signal, '{
        "queue": "name", "id": "name", "signal": "name", "data": "payload", "request_id": "name", "start": "object", "no_reuse": "boolean"
    }', '{id,signal}')
$$;

CREATE FUNCTION tenure.enqueue(job json) RETURNS text LANGUAGE sql AS 'SELECT tenure.enqueue(job::text)';
CREATE FUNCTION tenure.enqueue(job jsonb) RETURNS text LANGUAGE sql AS 'SELECT tenure.enqueue(job::text)';
CREATE FUNCTION tenure.publish(event json) RETURNS text LANGUAGE sql AS 'SELECT tenure.publish(event::text)';
CREATE FUNCTION tenure.publish(event jsonb) RETURNS text LANGUAGE sql AS 'SELECT tenure.publish(event::text)';
CREATE FUNCTION tenure.signal(signal json) RETURNS text LANGUAGE sql AS 'SELECT tenure.signal(signal::text)';
CREATE FUNCTION tenure.signal(signal jsonb) RETURNS text LANGUAGE sql AS 'SELECT tenure.signal(signal::text)';

-- Lets another store relay this outbox. What the old store has had is not relayed again. Stop the old relays first.
CREATE FUNCTION tenure.release() RETURNS void LANGUAGE sql AS $$
    UPDATE tenure.relay SET holder = NULL, seen = NULL, pruned = 0, reached = 0;
    DELETE FROM tenure.outbox WHERE ticket BETWEEN 1 AND (SELECT stored FROM tenure.relay);
    UPDATE tenure.setup SET id = NULL, store = NULL, encrypts = false;
$$;
