//! Explains why an account is refused, and writes the statements that create a reading account.

use indexmap::{IndexMap, IndexSet};

use crate::protocol::truncate_text;

/// The grantee that stands for every account.
const PUBLIC: &str = "PUBLIC";
const MAX_LISTED_COUNT: usize = 3;
/// One grant can list dozens of privileges.
const MAX_PRIVILEGE_BYTES: usize = 60;
/// WordPress's tables without credentials. An allowlist, because plugins keep keys in tables of any name.
const WORDPRESS_CONTENT_TABLES: [&str; 9] = [
    "posts",
    "postmeta",
    "comments",
    "commentmeta",
    "terms",
    "termmeta",
    "term_taxonomy",
    "term_relationships",
    "links",
];

pub struct ExcessPrivilege {
    pub privilege: String,
    /// As in a GRANT statement. Empty for a role or an attribute.
    pub object: String,
    pub grantee: String,
}

pub struct TableName {
    pub schema: String,
    pub name: String,
}

pub struct GrantSyntax {
    pub identifier_quote: char,
    pub create_account: &'static str,
    pub account: &'static str,
    /// In this privilege and the next, SCHEMA_NAME is replaced with the quoted name.
    pub schema_access: Option<&'static str>,
    pub all_tables: &'static str,
    /// `None` if a schema is a database. The account then gets the source's database only.
    pub default_schema: Option<&'static str>,
}

impl GrantSyntax {
    fn quote_identifier(&self, name: &str) -> String {
        let quote = self.identifier_quote.to_string();
        format!("{quote}{}{quote}", name.replace(&quote, &quote.repeat(2)))
    }

    /// `tables` are those that the current account can read.
    pub fn format_statements(&self, database: &str, tables: &[TableName], privileges: &[ExcessPrivilege]) -> String {
        let mut schemas = group_by_schema(tables);
        schemas.retain(|schema, _| self.default_schema.is_some() || *schema == database);
        if schemas.is_empty() {
            schemas.insert(self.default_schema.unwrap_or(database), IndexSet::new());
        }
        let format_grant = |privilege: &str| format!("GRANT {privilege} TO {};", self.account);
        let mut lines = vec![self.create_account.to_owned()];
        // A control character could end a comment or control the terminal.
        for (schema, names) in schemas.into_iter().filter(|(schema, _)| !schema.contains(char::is_control)) {
            let quoted_schema = self.quote_identifier(schema);
            lines.extend(
                self.schema_access.map(|template| format_grant(&template.replace("SCHEMA_NAME", &quoted_schema))),
            );
            let Some(content_tables) = list_wordpress_content_tables(&names) else {
                lines.push(format_grant(&self.all_tables.replace("SCHEMA_NAME", &quoted_schema)));
                continue;
            };
            lines.push(
                "-- WordPress content only: users, options and plugins' tables hold password hashes and keys.".into(),
            );
            for name in content_tables.iter().filter(|name| !name.contains(char::is_control)) {
                lines.push(format_grant(&format!("SELECT ON {quoted_schema}.{}", self.quote_identifier(name))));
            }
        }
        let mut public_privileges = privileges.iter().filter(|excess| excess.grantee == PUBLIC).peekable();
        if public_privileges.peek().is_some() {
            lines
                .push("-- Every account has these privileges. First grant them to the accounts that need them.".into());
        }
        lines.extend(
            public_privileges.map(|excess| format!("REVOKE {} ON {} FROM PUBLIC;", excess.privilege, excess.object)),
        );
        lines.join("\n")
    }
}

fn group_by_schema(tables: &[TableName]) -> IndexMap<&str, IndexSet<&str>> {
    let mut schemas = IndexMap::<&str, IndexSet<&str>>::new();
    for table in tables {
        schemas.entry(&table.schema).or_default().insert(&table.name);
    }
    schemas
}

/// Returns `None` unless the tables of a schema include WordPress's. Each site of a network has its own table prefix.
fn list_wordpress_content_tables<'a>(names: &IndexSet<&'a str>) -> Option<Vec<&'a str>> {
    let prefixes = names.iter().filter_map(|name| name.strip_suffix("postmeta"));
    let prefixes: Vec<_> = prefixes.filter(|prefix| names.contains(&*format!("{prefix}posts"))).collect();
    let iter_content_tables = |prefix| WORDPRESS_CONTENT_TABLES.map(|suffix| names.get(&*format!("{prefix}{suffix}")));
    (!prefixes.is_empty()).then(|| prefixes.iter().flat_map(iter_content_tables).flatten().copied().collect())
}

/// Returns the readable tables in which WordPress itself keeps password hashes, tokens and keys.
pub fn list_wordpress_secret_tables(tables: &[TableName]) -> Vec<&str> {
    let schemas = group_by_schema(tables);
    let is_secret = |table: &&TableName| {
        let prefix = ["users", "usermeta", "options"].iter().find_map(|suffix| table.name.strip_suffix(suffix));
        prefix.is_some_and(|prefix| schemas[&*table.schema].contains(&*format!("{prefix}postmeta")))
    };
    tables.iter().filter(is_secret).map(|table| &*table.name).collect()
}

pub fn describe_refusal(privileges: &[ExcessPrivilege], statements: &str) -> String {
    let describe = |ExcessPrivilege { privilege, object, grantee }: &ExcessPrivilege| {
        let privilege = truncate_text(privilege, MAX_PRIVILEGE_BYTES);
        format!("{grantee} has {privilege}{}{object}", if object.is_empty() { "" } else { " on " })
    };
    let examples: Vec<_> = privileges.iter().take(MAX_LISTED_COUNT).map(describe).collect();
    format!(
        "`query` refuses this database account, because it can do more than read: {}{}. \
         As the database's administrator, create a reading account, and put it in the source's URL:\n{statements}",
        examples.join("; "),
        if privileges.len() > MAX_LISTED_COUNT { "; and more" } else { "" },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_site_of_a_wordpress_network_gets_only_its_content_tables() {
        let names = "x_posts x_postmeta x_users x_options x_api_keys x_2_posts x_2_postmeta x_2_options x_key_links";
        let tables: Vec<_> = names.split(' ').map(|name| TableName { schema: "s".into(), name: name.into() }).collect();
        let expected = ["x_posts", "x_postmeta", "x_2_posts", "x_2_postmeta"];
        assert_eq!(list_wordpress_content_tables(&group_by_schema(&tables)["s"]).unwrap(), expected);
        assert_eq!(list_wordpress_content_tables(&["x_posts"].into()), None);
        assert_eq!(list_wordpress_secret_tables(&tables), ["x_users", "x_options", "x_2_options"]);
    }
}
