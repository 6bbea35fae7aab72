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
INSERT INTO tenure.outbox OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::tenure.outbox, E'{"ticket":0,"id":1,"created":"2027-01-01T02:00:11.650406+00:00","taken":null,"from_go":true,"sort":"job","request":"{\\"kind\\":\\"pay\\",\\"tenant\\":\\"acme\\",\\"labels\\":{\\"order\\":\\"7\\"},\\"backoff\\":\\"1ms\\",\\"id\\":\\"job\\"}","sealed":"\\\\x747b226b6579223a2261396238613536383636653238393534222c2264617461223a22654f58366555673638725a3633463571336a32376164585438564e496b667337564a47742f4e4970517745556c2b7359664f4c4a764e474c63734943784f6d5774686d6b356d574b51354a4b2b49776f227dcc53e8c79b092e33cc1806fe2eb97fc9c0b64ab98ffe9fcfa19b67ea6b2a89d3db7c36d967ef4136db60c1219c244a81d44c2a06ed57e0876ded992653e09e9b2974efa04ea1ef8bace29a07aa21717b924c8c3661285280a112c0070d43a834541bed0746ff04a16d80241d20909891e5d891400a9d1e33d6c040b8e5c7742a26131f305ed161356bf74e28c9","generated_id":null,"met":null,"owner":"tenant acme","problem":null,"hold":null,"order_key":null,"run_key":null}');
INSERT INTO tenure.outbox OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::tenure.outbox, E'{"ticket":0,"id":2,"created":"2027-01-01T02:00:11.650928+00:00","taken":null,"from_go":true,"sort":"job","request":"{\\"kind\\":\\"trip\\",\\"workflow\\":true,\\"id\\":\\"run\\"}","sealed":"\\\\x747b226b6579223a2261396238613536383636653238393534222c2264617461223a22654f58366555673638725a3633463571336a32376164585438564e496b667337564a47742f4e4970517745556c2b7359664f4c4a764e474c63734943784f6d5774686d6b356d574b51354a4b2b49776f227df25bb82962ae42518232e780d2fedf5868ea0f438cbca14a5eea367236b737e2229ff49a75dfe847b1a03aa928f2f159a75f96f53ca43943349f3094b79c3a02039c8e0654da7759cdfbfe57ce725bd76835f448f86e28891310e8afeed814b188a8d351","generated_id":null,"met":null,"owner":null,"problem":null,"hold":null,"order_key":null,"run_key":null}');
INSERT INTO tenure.outbox OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::tenure.outbox, E'{"ticket":0,"id":3,"created":"2027-01-01T02:00:11.651981+00:00","taken":null,"from_go":true,"sort":"signal","request":"{\\"id\\":\\"run\\",\\"signal\\":\\"approval\\"}","sealed":"\\\\x747b226b6579223a2261396238613536383636653238393534222c2264617461223a22654f58366555673638725a3633463571336a32376164585438564e496b667337564a47742f4e4970517745556c2b7359664f4c4a764e474c63734943784f6d5774686d6b356d574b51354a4b2b49776f227d38f77733f83c42aa0345993a37e6ecad8f93420ad93f4fcd088b0b60bc123b0332bb344b6669b803ff38e0e1604d9c8d1ad0934a3cf617382db86e2c5621519e014f27888955c2b472a0b453a2597eacabb964ce833d8de1a5","generated_id":null,"met":null,"owner":null,"problem":null,"hold":null,"order_key":null,"run_key":null}');
INSERT INTO tenure.outbox OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::tenure.outbox, E'{"ticket":0,"id":4,"created":"2027-01-01T02:00:11.652197+00:00","taken":null,"from_go":true,"sort":"event","request":"{\\"topic\\":\\"t\\",\\"type\\":\\"a\\",\\"id\\":\\"\\",\\"content_type\\":\\"text/plain\\"}","sealed":"\\\\x747b226b6579223a2261396238613536383636653238393534222c2264617461223a22654f58366555673638725a3633463571336a32376164585438564e496b667337564a47742f4e4970517745556c2b7359664f4c4a764e474c63734943784f6d5774686d6b356d574b51354a4b2b49776f227dcb060238b02356edb2c474ecfb7f7f15dfa5d094115fbb4c4bb38372278130a64419ec914d9daf7bc51e9fdf532011cf50a53d52b2c00c500317f92dae23d89da4b2656eb5ac458d8813f75e2d7c7873ef36d021f59c31f067c4e7cf307f3d5c40b1e97a80cfbfb0372361d532971f45b841aa0ee9eec8c9a89545a51a","generated_id":"01a2cef9-de84-7103-a3d1-e369176a38ea","met":null,"owner":"topic t","problem":null,"hold":null,"order_key":null,"run_key":null}');
INSERT INTO tenure.outbox OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::tenure.outbox, E'{"ticket":0,"id":5,"created":"2027-01-01T02:00:11.654053+00:00","taken":null,"from_go":false,"sort":"job","request":"{\\"kind\\": \\"pay\\", \\"id\\": \\"sql\\", \\"args\\": \\"from SQL\\"}","sealed":null,"generated_id":null,"met":null,"owner":null,"problem":null,"hold":null,"order_key":null,"run_key":null}');
INSERT INTO tenure.outbox OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::tenure.outbox, E'{"ticket":0,"id":6,"created":"2027-01-01T02:00:11.654809+00:00","taken":null,"from_go":false,"sort":"signal","request":"{\\"id\\": \\"run\\", \\"signal\\": \\"approval\\", \\"data\\": \\"again\\"}","sealed":null,"generated_id":null,"met":null,"owner":null,"problem":null,"hold":null,"order_key":null,"run_key":null}');
INSERT INTO tenure.outbox OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::tenure.outbox, E'{"ticket":0,"id":7,"created":"2027-01-01T02:00:11.655837+00:00","taken":null,"from_go":false,"sort":"event","request":"{\\"topic\\": \\"t\\", \\"type\\": \\"b\\", \\"data\\": {\\"n\\": 1}}","sealed":null,"generated_id":"01a2cef9-de88-7dae-a7de-59035238856b","met":null,"owner":"topic t","problem":null,"hold":null,"order_key":null,"run_key":null}');
INSERT INTO tenure.once OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::tenure.once, E'{"key":"4beed05e05b98dee201a4e98975dc033","queue":"\\\\x64656661756c74","job":"\\\\x6a6f62","owner":"tenant acme","result":"\\\\x31","checked":"2027-01-01T02:00:11.716802+00:00","settled":false}');
INSERT INTO tenure.once OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::tenure.once, E'{"key":"31a00e1b388c1349551121f7490d54a5","queue":"\\\\x64656661756c74","job":"\\\\x73716c","owner":null,"result":"\\\\x32","checked":"2027-01-01T02:00:11.721967+00:00","settled":false}');
INSERT INTO tenure.once OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_record(NULL::tenure.once, E'{"key":"1bf53974161201da1b31f363c393e039","queue":"\\\\x64656661756c74","job":"\\\\x72756e","owner":null,"result":"\\\\x33","checked":"2027-01-01T02:00:11.725024+00:00","settled":false}');
ALTER TABLE tenure.outbox ALTER id RESTART 100;
