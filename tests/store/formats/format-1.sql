-- The tables of format 1 on PostgreSQL. Its rows are those of format-1.db.
CREATE SCHEMA mcp_context;
SET search_path = mcp_context;
CREATE TABLE conversations (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, namespace BYTEA NOT NULL, name BYTEA NOT NULL,
    created DOUBLE PRECISION NOT NULL, used DOUBLE PRECISION NOT NULL,
    length BIGINT NOT NULL DEFAULT 0, rounds BIGINT NOT NULL DEFAULT 0, size BIGINT NOT NULL DEFAULT 0,
    indexed_length BIGINT NOT NULL DEFAULT 0, indexed_size BIGINT NOT NULL DEFAULT 0,
    UNIQUE (namespace, name));
CREATE TABLE blobs (digest BYTEA PRIMARY KEY, data BYTEA NOT NULL);
CREATE TABLE records (
    conversation BIGINT NOT NULL REFERENCES conversations (id), seq BIGINT NOT NULL, kind SMALLINT NOT NULL,
    ref BIGINT, space INTEGER NOT NULL, at DOUBLE PRECISION NOT NULL, meta BYTEA NOT NULL,
    checksum INTEGER NOT NULL, digest BYTEA REFERENCES blobs (digest), body BYTEA,
    PRIMARY KEY (conversation, seq));
CREATE UNIQUE INDEX records_by_ref ON records (ref, space) WHERE ref IS NOT NULL;
CREATE INDEX records_by_digest ON records (digest) WHERE digest IS NOT NULL;
CREATE TABLE deleted_refs (
    ref BIGINT NOT NULL, namespace BYTEA NOT NULL, name BYTEA NOT NULL, PRIMARY KEY (ref, namespace));
CREATE TABLE mirrors (
    conversation BIGINT NOT NULL, path BYTEA NOT NULL, PRIMARY KEY (conversation, path));
CREATE TABLE segments (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, conversation BIGINT NOT NULL REFERENCES conversations (id), first_seq BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL, size BIGINT NOT NULL,
    words TEXT, directory BYTEA NOT NULL, data BYTEA NOT NULL);
CREATE INDEX segments_in_order ON segments (conversation, first_seq, at, size);
CREATE INDEX segments_without_words ON segments (id) WHERE words IS NULL;
CREATE TABLE store_format AS SELECT 1 AS version;
CREATE EXTENSION pg_trgm;
CREATE INDEX segment_words ON segments USING gin (words gin_trgm_ops);
