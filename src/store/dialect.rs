//! The little that differs between SQLite and PostgreSQL.

pub(super) struct Dialect {
    pub begin: &'static str,
    pub setup: &'static str,
    /// The code of the error that a full disk gives.
    out_of_space: &'static str,
    phrases: [(&'static str, &'static str); 6],
}

pub(super) const SQLITE: Dialect = Dialect {
    begin: "BEGIN IMMEDIATE",
    setup: "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON",
    out_of_space: "13",
    phrases: [
        ("@now", "CAST(unixepoch('subsec') * 1000 AS INTEGER)"),
        ("@rows_in_4", "jsonb_each($4)"),
        ("@rows", "jsonb_each($1)"),
        ("@for_update", ""),
        ("@for_share", ""),
        ("@skip_locked", ""),
    ],
};

pub(super) const POSTGRES: Dialect = Dialect {
    begin: "BEGIN",
    // A paused pod must not keep its locks. Every query has an index, and plans that were cached
    // while a table was tiny must keep using it.
    setup: "SET idle_in_transaction_session_timeout = '3s'; SET statement_timeout = '10s'; \
            SET enable_seqscan = off; SET jit = off; SET client_min_messages = warning",
    out_of_space: "53100",
    phrases: [
        ("@now", "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)"),
        ("@rows_in_4", "jsonb_array_elements(CAST($4 AS jsonb))"),
        ("@rows", "jsonb_array_elements(CAST($1 AS jsonb))"),
        ("@for_update", "FOR NO KEY UPDATE"),
        ("@for_share", "FOR SHARE"),
        ("@skip_locked", "FOR NO KEY UPDATE SKIP LOCKED"),
    ],
};

impl Dialect {
    /// `@now` is the database's clock. `@rows` is the JSON array in `$1`, one `value` per element.
    pub fn translate(&self, text: &str) -> String {
        let used = self.phrases.iter().filter(|(mark, _)| text.contains(mark));
        used.fold(text.to_owned(), |text, (mark, phrase)| text.replace(mark, phrase))
    }

    pub fn is_out_of_space(&self, error: &sqlx::Error) -> bool {
        error.as_database_error().and_then(|error| error.code()).is_some_and(|code| code == self.out_of_space)
    }
}
