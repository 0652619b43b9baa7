//! Maps each `kind` to its implementation.

use anyhow::Result;

use super::{
    http,
    interface::Source,
    sql::{mysql::MysqlConnection, postgres::PostgresConnection, remote, sqlite},
    wordpress,
};
use crate::config::{Variables, limits::Limits, source::SourceConfig};

type Constructor = fn(&SourceConfig, &Variables, &Limits) -> Result<Box<dyn Source>>;

const SOURCE_KINDS: [(&str, Constructor); 5] = [
    ("http", http::open_source),
    ("wordpress", wordpress::open_source),
    ("sqlite", sqlite::open_source),
    ("postgres", remote::open_source::<PostgresConnection>),
    ("mysql", remote::open_source::<MysqlConnection>),
];

pub fn open_source(config: &SourceConfig, variables: &Variables, limits: &Limits) -> Result<Box<dyn Source>> {
    let Some((_, construct)) = SOURCE_KINDS.iter().find(|(kind, _)| kind == config.kind.get_ref()) else {
        let kinds = SOURCE_KINDS.map(|(kind, _)| kind);
        return Err(variables
            .document
            .locate(&config.kind)
            .error(format!("unknown `kind`; expected one of {kinds:?}")));
    };
    construct(config, variables, limits)
}
