-- From here on, `objects.encoding` may be 3: a delta against another object. `store/encoding.rs`
-- describes it. No existing object changes.

-- Set for the checkpoints at both ends of an agent's turn, and of a tool call that changed something.
-- Thinning spares them. As a column, it spares each prune a pass through the journal.
ALTER TABLE checkpoints ADD COLUMN needed_by_session INTEGER NOT NULL DEFAULT 0;

WITH calls AS (
    SELECT entry FROM journal WHERE iif(json_valid(entry), json_array_length(entry, '$.changes'), 0) > 0
)
UPDATE checkpoints SET needed_by_session = 1 WHERE id IN (
    SELECT checkpoint FROM turn_boundaries
    UNION SELECT entry ->> 'before' FROM calls
    UNION SELECT entry ->> 'after' FROM calls
);

DROP TABLE turn_boundaries;

CREATE INDEX checkpoints_by_session ON checkpoints (repo, session, position) WHERE session IS NOT NULL;
