CREATE TABLE IF NOT EXISTS orders (
	id      text PRIMARY KEY,
	invoice text,
	-- The largest token that an attempt at this order's job has shown.
	token   bigint NOT NULL DEFAULT 0
);

-- Jobs that are promised, and may not be in etcd yet. The id becomes the job's. It is
-- random, because a sequence gives out the same numbers again after a restore.
CREATE TABLE IF NOT EXISTS outbox (
	id      uuid PRIMARY KEY DEFAULT gen_random_uuid(),
	kind    text NOT NULL,
	args    json NOT NULL,
	created timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX IF NOT EXISTS outbox_created ON outbox (created);
