//! An SQLite file that is not trusted.
//!
//! No SQL of the file's own ever runs: views and triggers are off, and virtual tables and computed
//! columns are not seen. Each query reads named columns of one table, so its time and its results
//! are bounded by that table.

use std::{borrow::Cow, fs, path::Path};

use hashbrown::HashSet;
use rusqlite::{
    Connection, OpenFlags, Row, Statement, config::DbConfig, limits::Limit, types::ValueRef,
};

use crate::counters::{Error, error::excerpt};

/// A hundred times the largest cell seen, which describes a GPU.
const MAX_CELL_BYTES: i32 = 16 << 20;

pub(super) fn failed(error: rusqlite::Error) -> Error {
    let hint = match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DiskFull) => "; TMPDIR says where it sorts",
        Some(rusqlite::ErrorCode::ReadOnly) => "; was the profiler killed while it wrote?",
        Some(rusqlite::ErrorCode::DatabaseBusy) => "; is the profiler still writing it?",
        _ => "",
    };
    Error::Format(format!("SQLite cannot read it: {error}{hint}"))
}

pub(super) struct Database {
    connection: Connection,
    /// In the order in which they were made.
    pub tables: Vec<String>,
    table_set: HashSet<String>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, Error> {
        // SQLite would take a relative path that starts with `file:` for a URI.
        let path = fs::canonicalize(path).map_err(Error::Input)?;
        Self::connect(&path).map_err(failed)
    }

    fn connect(path: &Path) -> rusqlite::Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        for (option, is_on) in [
            (DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true),
            (DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false),
            (DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false),
            (DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false),
        ] {
            connection.set_db_config(option, is_on)?;
        }
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_CELL_BYTES)?;
        // Sorting spills to files. One transaction makes all queries see the same contents.
        connection.execute_batch(
            "PRAGMA cell_size_check = ON; PRAGMA mmap_size = 0; PRAGMA cache_size = -8192;
             PRAGMA temp_store = FILE; BEGIN",
        )?;
        let tables: Vec<String> = connection
            .prepare(
                "SELECT name FROM sqlite_master
                 WHERE type = 'table' AND rootpage > 0 AND sql LIKE 'CREATE TABLE%'",
            )?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(Self { connection, table_set: tables.iter().cloned().collect(), tables })
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.table_set.contains(table)
    }

    /// A query for `columns`, with NULL for each that this version of the table lacks. A table
    /// that is not there has no rows. `order` has positions in `columns`, from 1.
    pub fn select(
        &self,
        table: &str,
        columns: &[&str],
        order: &[usize],
    ) -> Result<Statement<'_>, Error> {
        self.prepare(table, columns, order).map_err(failed)
    }

    fn prepare(
        &self,
        table: &str,
        columns: &[&str],
        order: &[usize],
    ) -> rusqlite::Result<Statement<'_>> {
        if !self.has_table(table) {
            return self.connection.prepare("SELECT NULL WHERE 0");
        }
        let mut stored = HashSet::new();
        self.connection.pragma(None, "table_xinfo", table, |column| {
            if column.get::<_, i64>("hidden")? == 0 {
                stored.insert(column.get::<_, String>("name")?.to_ascii_lowercase());
            }
            Ok(())
        })?;
        let columns = columns.iter().map(|&column| match stored.contains(column) {
            true => format!("\"{column}\" AS \"{column}\""),
            false => format!("NULL AS \"{column}\""),
        });
        let (columns, table) = (Vec::from_iter(columns).join(", "), table.replace('"', "\"\""));
        let mut sql = format!("SELECT {columns} FROM \"{table}\" NOT INDEXED");
        for (index, position) in order.iter().enumerate() {
            let before = if index == 0 { " ORDER BY" } else { "," };
            sql += &format!("{before} {position} COLLATE BINARY");
        }
        self.connection.prepare(&sql)
    }
}

/// A row whose first column is its `id`. An error names the cell, and never quotes it.
pub(super) struct Cells<'a> {
    pub table: &'a str,
    pub row: &'a Row<'a>,
}

impl<'a> Cells<'a> {
    pub fn fault(&self, column: usize, cause: &str) -> Error {
        let (table, name) = (excerpt(self.table), self.row.as_ref().column_name(column));
        let id = self.row.get::<_, i64>(0).map(|id| format!(", id {id}")).unwrap_or_default();
        Error::Format(format!("table {table}{id}: {} {cause}", name.unwrap_or_default()))
    }

    pub fn get(&self, column: usize) -> Result<ValueRef<'a>, Error> {
        self.row.get_ref(column).map_err(failed)
    }

    /// SQLite's integers are signed, so an id of 64 bits may be negative.
    pub fn id(&self, column: usize) -> Result<Option<u64>, Error> {
        match self.get(column)? {
            ValueRef::Null => Ok(None),
            ValueRef::Integer(id) => Ok(Some(id.cast_unsigned())),
            _ => Err(self.fault(column, "is not a whole number")),
        }
    }

    pub fn required_id(&self, column: usize) -> Result<u64, Error> {
        self.id(column)?.ok_or_else(|| self.fault(column, "is missing"))
    }

    pub fn amount(&self, column: usize) -> Result<Option<u64>, Error> {
        match self.id(column)? {
            Some(amount) if amount.cast_signed() < 0 => Err(self.fault(column, "is negative")),
            amount => Ok(amount),
        }
    }

    pub fn number(&self, column: usize) -> Result<Option<f64>, Error> {
        match self.get(column)? {
            ValueRef::Null => Ok(None),
            ValueRef::Integer(number) => Ok(Some(number as f64)),
            ValueRef::Real(number) => Ok(Some(number)),
            _ => Err(self.fault(column, "is not a number")),
        }
    }

    /// Empty for NULL.
    pub fn bytes(&self, column: usize) -> Result<&'a [u8], Error> {
        match self.get(column)? {
            ValueRef::Null => Ok(&[]),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Ok(bytes),
            _ => Err(self.fault(column, "is not text")),
        }
    }

    pub fn text(&self, column: usize) -> Result<Cow<'a, str>, Error> {
        self.bytes(column).map(String::from_utf8_lossy)
    }
}
