//! Merges the tables of an included file with those of the file that includes it.

use indexmap::IndexMap;
use toml::{
    Spanned,
    de::{DeString, DeTable, DeValue},
};

/// Each selects a kind of `auth`.
const AUTH_KIND_KEYS: [&str; 6] = ["username", "bearer", "header", "query", "form", "token_url"];
/// A table of such a section that has this key is a definition rather than an override.
const DEFINING_KEYS: [(&str, &str); 4] =
    [("sources", "kind"), ("tools", "source"), ("resources", "uri"), ("prompts", "text")];

/// Tables are merged key by key. Any other value of `overrides`, such as a list, replaces that of `base`.
///
/// A key keeps its position, and takes the span of its override, since an error is more likely to be there.
pub fn merge_tables<'a>(base: &mut DeTable<'a>, overrides: DeTable<'a>) {
    let mut entries: IndexMap<_, _> = std::mem::take(base).into_iter().collect();
    for (key, value) in overrides {
        let span = value.span();
        let merged = match (entries.get_mut(&key).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(base)), DeValue::Table(table)) if !changes_auth_kind(key.get_ref(), base, &table) => {
                merge_tables(base, table);
                DeValue::Table(std::mem::take(base))
            }
            (_, value) => value,
        };
        if let Some(index) = entries.get_index_of(&key) {
            _ = entries.replace_index(index, key.clone());
        }
        entries.insert(key, Spanned::new(span, merged));
    }
    *base = entries.into_iter().collect();
}

/// Returns the section, the name and the defining key of a table that both define. Merging two sources would send the
/// calls and the credential of one API to the other.
pub fn find_redefinition<'a, 'b>(
    base: &DeTable,
    table: &'a DeTable<'b>,
) -> Option<(&'static str, &'a Spanned<DeString<'b>>, &'static str)> {
    DEFINING_KEYS.into_iter().find_map(|(section, key)| {
        let (earlier, later) = (base.get(section)?.get_ref().as_table()?, table.get(section)?.get_ref().as_table()?);
        let is_definition = |value: &Spanned<DeValue>| value.get_ref().get(key).is_some();
        let (name, _) = later
            .iter()
            .find(|(name, value)| is_definition(value) && earlier.get(&**name.get_ref()).is_some_and(is_definition))?;
        Some((section, name, key))
    })
}

/// The keys of two kinds of credential cannot be combined.
fn changes_auth_kind(key: &str, base: &DeTable, overrides: &DeTable) -> bool {
    key == "auth" && AUTH_KIND_KEYS.iter().any(|kind| overrides.contains_key(*kind) && !base.contains_key(*kind))
}

/// Adds `offset` to every span, so that a span also identifies its file.
pub fn shift_spans(table: DeTable<'_>, offset: usize) -> DeTable<'_> {
    table.into_iter().map(|(key, value)| (shift_span(key, offset, |key| key), shift_value(value, offset))).collect()
}

fn shift_value(value: Spanned<DeValue<'_>>, offset: usize) -> Spanned<DeValue<'_>> {
    shift_span(value, offset, |value| match value {
        DeValue::Table(table) => DeValue::Table(shift_spans(table, offset)),
        DeValue::Array(items) => DeValue::Array(items.into_iter().map(|item| shift_value(item, offset)).collect()),
        scalar => scalar,
    })
}

fn shift_span<T>(value: Spanned<T>, offset: usize, convert: impl FnOnce(T) -> T) -> Spanned<T> {
    let span = value.span();
    Spanned::new(span.start + offset..span.end + offset, convert(value.into_inner()))
}
