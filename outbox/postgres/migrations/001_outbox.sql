-- One row a school. Its lock puts that school's commits in a row.
CREATE TABLE waqar.schools (
    id      integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    label   text NOT NULL UNIQUE,
    commits bigint NOT NULL DEFAULT 0,
    meta    bytea
);

-- There is no foreign key to schools: checking one would make callers wait for the school's lock.
-- Every change of state leaves dead index entries at the head of a queue, so vacuum comes early.
CREATE TABLE waqar.writes (
    number        bigint NOT NULL,
    version       bigint NOT NULL,
    school        integer NOT NULL,
    ref           bytea NOT NULL,
    state         text NOT NULL,
    queue_key     bytea,
    line_key      bytea,
    order_key     bytea,
    attention_key bytea,
    data          bytea NOT NULL,
    PRIMARY KEY (school, ref)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

CREATE INDEX writes_by_queue ON waqar.writes (school, queue_key) WHERE queue_key IS NOT NULL;
CREATE INDEX writes_by_line ON waqar.writes (school, line_key) WHERE line_key IS NOT NULL;
CREATE INDEX writes_by_order ON waqar.writes (school, order_key) WHERE order_key IS NOT NULL;
CREATE INDEX writes_by_attention ON waqar.writes (school, attention_key) WHERE attention_key IS NOT NULL;

-- The functions below also run in callers' sessions, so each carries its planner settings. Those,
-- and LIMIT 1, leave one plan, an index probe a row, even if it was made when the table was empty.

CREATE FUNCTION waqar.get(school_id integer, refs bytea[]) RETURNS TABLE (place bigint, record bytea)
LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    RETURN QUERY
    SELECT r.n, w.data
    FROM unnest(refs) WITH ORDINALITY r (ref, n),
        LATERAL (SELECT data FROM waqar.writes WHERE school = school_id AND ref = r.ref LIMIT 1) w;
END $$;

-- put fails unless every row follows its stored version, so a COMMIT can be sent along with it.
CREATE FUNCTION waqar.put(school_id integer, refs bytea[], numbers bigint[], versions bigint[], states text[],
    queue_keys bytea[], line_keys bytea[], order_keys bytea[], attention_keys bytea[], records bytea[]) RETURNS void
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    added bigint := 0;
    changed bigint := 0;
BEGIN
    IF 1 = ANY (versions) THEN
        -- A unique violation would put the ref in the server's log.
        INSERT INTO waqar.writes (school, ref, number, version, state, queue_key, line_key, order_key, attention_key, data)
        SELECT school_id, r.*
        FROM unnest(refs, numbers, versions, states, queue_keys, line_keys, order_keys, attention_keys, records)
            r (ref, number, version)
        WHERE r.version = 1
        ON CONFLICT (school, ref) DO NOTHING;
        GET DIAGNOSTICS added = ROW_COUNT;
    END IF;
    IF 1 < ANY (versions) THEN
        UPDATE waqar.writes w
        SET number = r.number, version = r.version, state = r.state, queue_key = r.queue_key, line_key = r.line_key,
            order_key = r.order_key, attention_key = r.attention_key, data = r.data
        FROM unnest(refs, numbers, versions, states, queue_keys, line_keys, order_keys, attention_keys, records)
                r (ref, number, version, state, queue_key, line_key, order_key, attention_key, data),
            LATERAL (SELECT ctid FROM waqar.writes WHERE school = school_id AND ref = r.ref LIMIT 1) stored
        WHERE r.version > 1 AND w.ctid = stored.ctid AND w.version + 1 - r.version = 0;
        GET DIAGNOSTICS changed = ROW_COUNT;
    END IF;
    IF added + changed <> cardinality(refs) THEN
        RAISE serialization_failure USING MESSAGE = 'a write was changed by another transaction';
    END IF;
END $$;

-- announce makes the transaction's commit synchronous, and has it wake the school's replicas.
CREATE FUNCTION waqar.announce(school_id integer, sender text) RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    PERFORM pg_notify('waqar_' || school_id, sender);
END $$;

-- A caller's writes are accepted when its transaction commits, so that is when they get their
-- tickets. A row here exists only to fire the trigger, and never outlives its transaction.
CREATE SEQUENCE waqar.tickets;

CREATE TABLE waqar.stagings (
    id     bigint PRIMARY KEY DEFAULT nextval('waqar.tickets'),
    school integer NOT NULL,
    prefix bytea NOT NULL,
    refs   bytea[] NOT NULL
);

CREATE FUNCTION waqar.give_tickets() RETURNS trigger
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    staged bytea;
BEGIN
    FOREACH staged IN ARRAY NEW.refs LOOP
        UPDATE waqar.writes SET queue_key = NEW.prefix || int8send(nextval('waqar.tickets'))
        WHERE school = NEW.school AND ref = staged;
    END LOOP;
    DELETE FROM waqar.stagings WHERE id = NEW.id;
    PERFORM waqar.announce(NEW.school, '');
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON waqar.stagings
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION waqar.give_tickets();

ALTER TABLE waqar.stagings ENABLE ALWAYS TRIGGER at_commit;
