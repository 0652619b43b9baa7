//! One session. Statements use the extended protocol, in which the server accepts only one at a time.

use std::{collections::HashMap, io, time::Duration};

use fallible_iterator::FallibleIterator;
use postgres_protocol::{
    IsNull, Oid,
    message::{
        backend::{BackendKeyDataBody, DataRowBody, Message},
        frontend,
    },
};
use serde_json::Value;

use super::{
    arrays::ArrayType,
    dialect::{DIALECT, EXCESS_PRIVILEGES_SQL, build_array_types_sql, find_unsafe_function},
    login::log_in,
    stream::MessageStream,
    values::{convert_scalar, select_parameter_type},
};
use crate::source::sql::{
    operation::{READ_ONLY_HINT, UNBOUND_PLACEHOLDER_HINT},
    remote::{
        account::ExcessPrivilege,
        driver::{Connection, ConnectionSettings, Dialect, Statement, format_argument},
        error::DatabaseError,
    },
    result::{Cell, ResultBuilder, ResultLimits},
};

const UNNAMED: &str = "";
const TEXT_FORMAT: [i16; 1] = [0];

pub struct PostgresConnection {
    stream: MessageStream,
    cancel_key: BackendKeyDataBody,
    /// The number of requests whose responses have not been read to their end.
    pending_request_count: usize,
    /// Every type seen so far, with `None` if it is not an array.
    array_types: HashMap<Oid, Option<ArrayType>>,
}

#[derive(Default)]
struct Description {
    parameter_types: Vec<Oid>,
    column_names: Vec<String>,
    column_types: Vec<Oid>,
}

impl PostgresConnection {
    /// `sql` may have several statements, so it must not contain a caller's text.
    fn queue_query(&mut self, sql: &str) -> io::Result<()> {
        self.pending_request_count += 1;
        frontend::query(sql, &mut self.stream.output)
    }

    async fn send_with_sync(&mut self) -> io::Result<()> {
        self.pending_request_count += 1;
        frontend::sync(&mut self.stream.output);
        self.stream.flush_output().await
    }

    /// Returns `None` once every response has been read.
    async fn receive_pending(&mut self) -> Result<Option<Message>, DatabaseError> {
        while self.pending_request_count > 0 {
            match self.stream.receive_message().await? {
                Message::ReadyForQuery(_) => self.pending_request_count -= 1,
                message => return Ok(Some(message)),
            }
        }
        Ok(None)
    }

    async fn describe_statement(&mut self, statement: &Statement<'_>) -> Result<Description, DatabaseError> {
        let parameter_types = statement.values.iter().map(|value| select_parameter_type(value));
        frontend::parse(UNNAMED, statement.sql, parameter_types, &mut self.stream.output)?;
        frontend::describe(b'S', UNNAMED, &mut self.stream.output)?;
        self.send_with_sync().await?;
        let mut description = Description::default();
        while let Some(message) = self.receive_pending().await? {
            match message {
                Message::ParameterDescription(body) => description.parameter_types = body.parameters().collect()?,
                Message::RowDescription(body) => {
                    let columns = body.fields().map(|field| Ok((field.name().to_owned(), field.type_oid())));
                    (description.column_names, description.column_types) = columns.unzip()?;
                }
                _ => {}
            }
        }
        Ok(description)
    }

    /// Describes a statement that returns rows, and leaves it prepared, with all its types in `array_types`.
    async fn prepare_statement(&mut self, statement: &Statement<'_>) -> Result<Description, DatabaseError> {
        loop {
            let description = self.describe_statement(statement).await?;
            if description.column_types.is_empty() {
                return Err(DatabaseError::Statement(READ_ONLY_HINT.into()));
            }
            if description.parameter_types.len() != statement.values.len() {
                return Err(DatabaseError::Statement(UNBOUND_PLACEHOLDER_HINT.into()));
            }
            let type_oids = description.column_types.iter().chain(&description.parameter_types).copied();
            let new_oids: Vec<_> = type_oids.filter(|oid| !self.array_types.contains_key(oid)).collect();
            if new_oids.is_empty() {
                return Ok(description);
            }
            // This query replaces the unnamed statement, so the loop prepares that again.
            let rows = self.fetch_text_rows(&build_array_types_sql(&new_oids)).await?;
            self.array_types.extend(new_oids.into_iter().map(|oid| (oid, None)));
            self.array_types.extend(rows.iter().filter_map(|row| {
                let [oid, element_oid, delimiter] = row.as_slice() else { return None };
                let array_type =
                    ArrayType { element_oid: element_oid.parse().ok()?, delimiter: delimiter.bytes().next()? };
                Some((oid.parse().ok()?, Some(array_type)))
            }));
        }
    }

    fn queue_execution(&mut self, statement: &Statement, parameter_types: &[Oid]) -> io::Result<()> {
        let (array_types, output) = (&self.array_types, &mut self.stream.output);
        let encode_value = |(value, type_oid): (&&Value, &Oid), buffer: &mut bytes::BytesMut| {
            let text = match array_types[type_oid] {
                _ if value.is_null() => return Ok(IsNull::Yes),
                Some(array_type) if value.is_array() => array_type.format_literal(value).into(),
                _ => format_argument(value),
            };
            buffer.extend_from_slice(text.as_bytes());
            Ok(IsNull::No)
        };
        let values = statement.values.iter().zip(parameter_types);
        frontend::bind(UNNAMED, UNNAMED, TEXT_FORMAT, values, encode_value, TEXT_FORMAT, output)
            .map_err(|_| io::Error::other("cannot encode the arguments"))?;
        // One more row shows whether the result is truncated.
        frontend::execute(UNNAMED, i32::try_from(statement.limits.max_row_count + 1).unwrap_or(i32::MAX), output)
    }
}

impl Connection for PostgresConnection {
    const DIALECT: &'static Dialect = &DIALECT;

    async fn connect(settings: &ConnectionSettings) -> Result<Self, DatabaseError> {
        let mut stream = MessageStream::connect(settings).await?;
        let cancel_key = log_in(&mut stream, &settings.address).await?;
        Ok(Self { stream, cancel_key, pending_request_count: 0, array_types: HashMap::new() })
    }

    async fn fetch_text_rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>, DatabaseError> {
        self.queue_query(sql)?;
        self.stream.flush_output().await?;
        let mut rows = Vec::new();
        while let Some(message) = self.receive_pending().await? {
            if let Message::DataRow(row) = message {
                let read_text =
                    |range: Option<_>| Ok(String::from_utf8_lossy(&row.buffer()[range.unwrap_or(0..0)]).into());
                rows.push(row.ranges().map(read_text).collect()?);
            }
        }
        Ok(rows)
    }

    async fn list_excess_privileges(&mut self) -> Result<Vec<ExcessPrivilege>, DatabaseError> {
        let rows = self.fetch_text_rows(EXCESS_PRIVILEGES_SQL).await?.into_iter().map(<[String; 3]>::try_from);
        rows.map(|row| row.map(|[grantee, privilege, object]| ExcessPrivilege { privilege, object, grantee }))
            .collect::<Result<_, _>>()
            .map_err(|_| DatabaseError::Statement("cannot read the account's privileges".into()))
    }

    async fn begin_transaction(&mut self, timeout: Duration, _: ResultLimits) -> Result<(), DatabaseError> {
        // The seed of `random()` is the one setting that DISCARD ALL keeps.
        let seed =
            f64::from(getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?) / f64::from(u32::MAX);
        // Without `jit = off`, the server would first optimize for all the rows that the limits omit.
        let milliseconds = timeout.as_millis();
        let sql = format!(
            "BEGIN READ ONLY; SET LOCAL statement_timeout = {milliseconds}; \
             SET LOCAL idle_in_transaction_session_timeout = {milliseconds}; SET LOCAL DateStyle = ISO; \
             SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex; SET LOCAL jit = off; \
             SET LOCAL standard_conforming_strings = on; SELECT pg_catalog.setseed({seed})"
        );
        self.fetch_text_rows(&sql).await.map(drop)
    }

    async fn run_statement(&mut self, statement: &Statement<'_>) -> Result<ResultBuilder, DatabaseError> {
        if statement.sql.contains('\0') {
            return Err(DatabaseError::Statement("the SQL contains a NUL character".into()));
        }
        if let Some(name) = statement.is_untrusted.then(|| find_unsafe_function(statement.sql)).flatten() {
            let message =
                format!("the SQL may not contain {name}, whose effects could outlast the read-only transaction");
            return Err(DatabaseError::Statement(message));
        }
        let Description { parameter_types, column_names, column_types } = self.prepare_statement(statement).await?;
        let mut result =
            ResultBuilder::new(&Vec::from_iter(column_names.iter().map(String::as_str)), statement.limits)?;
        let column_types: Vec<_> = column_types.into_iter().map(|oid| (oid, self.array_types[&oid])).collect();
        self.queue_execution(statement, &parameter_types)?;
        self.send_with_sync().await?;
        loop {
            match self.receive_pending().await {
                Ok(Some(Message::DataRow(row))) if !push_row(&mut result, &row, &column_types)? => return Ok(result),
                Ok(Some(_)) => {}
                Ok(None) => return Ok(result),
                Err(DatabaseError::MessageTooLarge) if self.stream.is_next_message_a_row() => {
                    return Ok(result.omit_remaining_rows());
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn discard_rows(&mut self) -> Result<(), DatabaseError> {
        while self.receive_pending().await?.is_some() {}
        Ok(())
    }

    async fn reset_session(&mut self) -> Result<(), DatabaseError> {
        // DISCARD ALL must be a request of its own.
        self.queue_query("ROLLBACK")?;
        self.fetch_text_rows("DISCARD ALL").await?;
        self.stream.shrink_input();
        Ok(())
    }

    async fn abort(self, settings: &ConnectionSettings) -> Result<(), DatabaseError> {
        drop(self.stream);
        let mut stream = MessageStream::connect(settings).await?;
        frontend::cancel_request(self.cancel_key.process_id(), self.cancel_key.secret_key(), &mut stream.output);
        stream.flush_output().await?;
        // The server closes the connection once it has signalled the session.
        _ = stream.receive_message().await;
        Ok(())
    }

    async fn close(mut self) -> Result<(), DatabaseError> {
        frontend::terminate(&mut self.stream.output);
        Ok(self.stream.flush_output().await?)
    }
}

fn push_row(result: &mut ResultBuilder, row: &DataRowBody, types: &[(Oid, Option<ArrayType>)]) -> io::Result<bool> {
    let mut ranges = row.ranges();
    result.push_row(|index| {
        let Some(range) = ranges.next()?.ok_or(io::ErrorKind::InvalidData)? else { return Ok(Cell::Null) };
        let (bytes, (type_oid, array_type)) = (&row.buffer()[range], types[index]);
        let array = array_type.and_then(|array_type| array_type.convert_to_json(bytes));
        Ok(array.unwrap_or_else(|| convert_scalar(type_oid, bytes)))
    })
}
