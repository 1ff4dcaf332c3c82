-- Gives a store of format 2 the tables of `schema.sql`.

DROP TRIGGER charge_opened;
DROP TRIGGER charge_settled;

ALTER TABLE sweeps DROP COLUMN charged;
ALTER TABLE sweeps DROP COLUMN charged_at_operators_prices;
ALTER TABLE sweeps ADD COLUMN owner TEXT;
ALTER TABLE sweeps ADD COLUMN tags TEXT NOT NULL DEFAULT '[]';
ALTER TABLE sweeps ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sweeps ADD COLUMN deleted_at INTEGER;
ALTER TABLE sweeps ADD COLUMN last_revision INTEGER;

ALTER TABLE calls ADD COLUMN owner TEXT;
ALTER TABLE calls ADD COLUMN tags TEXT NOT NULL DEFAULT '[]';
ALTER TABLE calls ADD COLUMN request_id TEXT;
ALTER TABLE calls ADD COLUMN settled_at INTEGER;
