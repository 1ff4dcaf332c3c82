-- What format 3 keeps beside the tables of `schema.sql`, mostly so that no common question has to read every call.

CREATE INDEX calls_of_sweeps ON calls (sweep);

-- How each revision stood when it last ran.
CREATE TABLE progress (
    revision   INTEGER PRIMARY KEY REFERENCES revisions,
    document   TEXT NOT NULL,
    updated_at INTEGER NOT NULL DEFAULT (unixepoch())
) STRICT;

-- What a user has said of a revision, and the commit that it last ran at.
CREATE TABLE annotations (
    revision   INTEGER PRIMARY KEY REFERENCES revisions,
    note       TEXT,
    git_commit TEXT
) STRICT;

-- What a bridged system printed in the latest attempt at a job.
CREATE TABLE logs (
    job  BLOB NOT NULL UNIQUE,
    text TEXT NOT NULL
) STRICT;

-- Each batch, from just before it is made at a provider.
CREATE TABLE batches (
    tag          BLOB PRIMARY KEY,
    lines        INTEGER NOT NULL,
    -- The provider's. Null while nobody knows whether the batch was made.
    id           TEXT,
    journaled_at REAL NOT NULL
) STRICT, WITHOUT ROWID;

-- The calls that were granted for a batch, and have no receipt yet.
CREATE TABLE batched_calls (
    call    INTEGER PRIMARY KEY,
    key     BLOB NOT NULL,
    -- Null until it is journaled, and so surely not sent.
    batch   BLOB,
    resumed INTEGER NOT NULL DEFAULT false
) STRICT;

CREATE INDEX batched_keys ON batched_calls (key);

-- Sums over each sweep's calls.
CREATE TABLE totals (
    sweep          INTEGER PRIMARY KEY REFERENCES sweeps,
    -- Those that were served, and those of them whose cost is not known.
    calls          INTEGER NOT NULL DEFAULT 0,
    unpriced_calls INTEGER NOT NULL DEFAULT 0,
    paid           INTEGER NOT NULL DEFAULT 0,
    -- What counts against the budget: what was paid, and the most that the rest can cost.
    charged        INTEGER NOT NULL DEFAULT 0
) STRICT;

-- What counts against the operator's ceilings.
CREATE TABLE monthly_totals (
    -- Empty if it is not known.
    owner   TEXT NOT NULL,
    month   TEXT NOT NULL,
    charged INTEGER NOT NULL,
    PRIMARY KEY (owner, month)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER call_opened AFTER INSERT ON calls BEGIN
    INSERT INTO totals (sweep, charged) VALUES (NEW.sweep, coalesce(NEW.charge, 0))
    ON CONFLICT DO UPDATE SET charged = min(charged + excluded.charged, 9000000000000000000);

    INSERT INTO monthly_totals
    SELECT coalesce(NEW.owner, ''), strftime('%Y-%m', NEW.opened_at, 'unixepoch'), coalesce(NEW.charge, 0)
    WHERE NEW.operators_price
    ON CONFLICT DO UPDATE SET charged = min(charged + excluded.charged, 9000000000000000000);
END;

CREATE TRIGGER call_charged AFTER UPDATE OF charge ON calls BEGIN
    UPDATE totals SET
        calls = calls + (NEW.state = 'served') - (OLD.state = 'served'),
        unpriced_calls = unpriced_calls
            + (NEW.state = 'served' AND (NEW.charge IS NULL OR NEW.input_tokens IS NULL))
            - (OLD.state = 'served' AND (OLD.charge IS NULL OR OLD.input_tokens IS NULL)),
        paid = max(0, min(9000000000000000000, paid
            - iif(OLD.input_tokens IS NULL, 0, coalesce(OLD.charge, 0))
            + iif(NEW.input_tokens IS NULL, 0, coalesce(NEW.charge, 0)))),
        charged = max(0, min(9000000000000000000, charged - coalesce(OLD.charge, 0) + coalesce(NEW.charge, 0)))
    WHERE sweep = NEW.sweep;

    UPDATE monthly_totals SET
        charged = max(0, min(9000000000000000000, charged - coalesce(OLD.charge, 0) + coalesce(NEW.charge, 0)))
    WHERE NEW.operators_price AND owner = coalesce(NEW.owner, '')
        AND month = strftime('%Y-%m', NEW.opened_at, 'unixepoch');
END;
