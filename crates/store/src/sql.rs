//! How our types go into columns and come back, and shorthands for cached statements.

use std::time::SystemTime;

use memsweep_domain::Key;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, Value, ValueRef};
use rusqlite::{OptionalExtension, Params, Row, ToSql, params_from_iter};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Ledger, Result};

pub(crate) struct Json<T>(pub(crate) T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, column: Assign<'_>) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.to_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

pub(crate) fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    Ok(row.get::<_, Json<T>>(column)?.0)
}

pub(crate) fn key(row: &Row<'_>, column: usize) -> rusqlite::Result<Key> {
    row.get(column).map(Key)
}

/// The least number for a new lease or call: the time, in microseconds.
///
/// Workers outlive stores. Counting from 1, a store that is new or was restored from a backup would
/// give out numbers that workers still hold, and take their late replies for those of other calls.
pub(crate) fn least_number() -> i64 {
    micros(SystemTime::now())
}

pub(crate) fn micros(time: SystemTime) -> i64 {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_1970.as_micros().try_into().unwrap_or(0)
}

impl Ledger {
    pub(crate) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    pub(crate) fn insert(&self, sql: &str, params: impl Params) -> Result<u64> {
        Ok(self.connection.prepare_cached(sql)?.insert(params)?.cast_unsigned())
    }

    pub(crate) fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    pub(crate) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        Ok(statement.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }

    /// Copies the rows of another ledger's table that meet a condition. `edit` is given each value
    /// with its column's name.
    pub(crate) fn copy_rows(
        &self,
        from: &Self,
        table: &str,
        condition: &str,
        edit: impl Fn(&str, Value) -> Value,
    ) -> Result<()> {
        // By name, since an upgraded store has them in another order.
        let columns: Vec<String> =
            self.all("SELECT name FROM pragma_table_info(?)", [table], |row| row.get(0))?;
        let (names, places) = (columns.join(", "), vec!["?"; columns.len()].join(", "));
        let insert = format!("INSERT OR IGNORE INTO {table} ({names}) VALUES ({places})");
        let mut select =
            from.connection.prepare(&format!("SELECT {names} FROM {table} WHERE {condition}"))?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let values = columns.iter().enumerate().map(|(at, it)| Ok(edit(it, row.get(at)?)));
            self.execute(&insert, params_from_iter(values.collect::<Result<Vec<_>>>()?))?;
        }
        Ok(())
    }
}
