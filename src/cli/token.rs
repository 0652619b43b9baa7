//! `mcpman token`

use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use log::LevelFilter;

use super::{
    config_flag::ConfigFlag,
    output::{print, print_note},
};
use crate::{
    auth::{
        Permissions,
        oauth::{cleanup, grants::Grant},
        tokens,
    },
    config::{self, Config, Document, LaunchMode, Storage, limits::PositiveDuration},
    daemon::{build::build_server, privileges},
    store::{RecordKind, Records, create_directory, get_unix_time},
    telemetry::logger::{self, Destination},
};

#[derive(Args)]
pub struct Token {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    config: ConfigFlag,
}

#[derive(Subcommand)]
enum Action {
    /// Create a token, and print it once
    Add {
        name: String,
        /// Allow only the tools, resources and prompts that match; may be repeated
        #[arg(long, value_name = "GLOB")]
        tools: Vec<String>,
        /// Allow tools that write
        #[arg(long)]
        write: bool,
        /// Review everyone's changes on the review page, and call no tool
        #[arg(long, conflicts_with_all = ["tools", "write"])]
        approve: bool,
        /// Lifetime, such as 90d [default: until revoked]
        #[arg(long, value_name = "TIME", value_parser = |text: &str| PositiveDuration::parse(text).ok_or("expected a duration with a unit, such as 90d or 12h"))]
        expires: Option<PositiveDuration>,
    },
    /// Show each token and OAuth grant, with its permissions
    List,
    /// End a token with its grants, one grant, or all the grants of wordpress:LOGIN
    Revoke {
        name: String,
        /// Also stop tracking an Application Password that cannot be deleted in WordPress
        #[arg(long)]
        forget: bool,
    },
}

impl Token {
    pub fn run(self) -> Result<()> {
        logger::start_logger(Destination::StandardError, LevelFilter::Warn)?;
        // A server build on the Rust API has no configuration, and keeps its state in the default directory.
        let document = config::locate_config(self.config.config.as_deref(), LaunchMode::Operator)?;
        let storage = document.as_ref().map(Config::load_storage).transpose()?.unwrap_or_default();
        let records = Records::open(&storage)?;
        match self.action {
            Action::Add { name, tools, write, approve, expires } => {
                if let Storage::Files { state, .. } = &storage {
                    let owner =
                        privileges::is_root().then(|| privileges::find_user(privileges::SERVICE_USER).ok()).flatten();
                    create_directory(state, owner.as_ref())
                        .with_context(|| format!("cannot create {}", state.display()))?;
                }
                match &document {
                    Some(document) => warn_about_unmatched_globs(&tools, document),
                    None => print_note(
                        "warning: there is no configuration here. If the daemon has one, pass it as --config.",
                    ),
                }
                let token = tokens::Token { name: name.clone(), tools, write, approve, ..Default::default() };
                print(tokens::add_token(&records, token, expires.map(|ttl| ttl.0))?)?;
                print_note(format_args!("Added {name} to {records}. Only its hash is kept, so copy it now."));
                Ok(())
            }
            Action::List => print_token_table(&records),
            Action::Revoke { name, forget } => revoke_by_name(&name, forget, document, &records),
        }
    }
}

/// Only a warning, since the tool may be declared later.
fn warn_about_unmatched_globs(globs: &[String], document: &Document) {
    let Some(Ok(build)) = (!globs.is_empty()).then(|| build_server(document)) else { return };
    let names = || build.snapshot.catalog.iter_all_entries().map(|entry| &*entry.name).chain([tokens::METRICS]);
    let is_unmatched = |glob: &&String| {
        let permissions = Permissions::new(Some(std::slice::from_ref(glob)), false);
        !names().any(|name| permissions.matches_name(name))
    };
    for glob in globs.iter().filter(is_unmatched) {
        print_note(format_args!(
            "warning: {glob:?} matches nothing in {}. Each --tools takes one glob.",
            document.get_name()
        ));
    }
}

/// Revoking a token also ends its grants. `wordpress:LOGIN` selects all grants of one user.
fn revoke_by_name(name: &str, forget_passwords: bool, document: Option<Document>, records: &Records) -> Result<()> {
    let mut tokens = tokens::list_tokens(records)?;
    tokens.retain(|(_, token)| token.name == name);
    // A revocation that is not durable fails but takes effect, so one failure must not skip the others.
    let mut results: Vec<_> = tokens.iter().map(|(hash, _)| records.remove(RecordKind::Tokens, hash)).collect();
    let mut grants = records.list_records::<Grant>(RecordKind::Grants)?;
    grants.retain(|(id, grant)| {
        [id, &grant.subject.get_name()]
            .iter()
            .any(|candidate| candidate.strip_prefix("token:").unwrap_or(candidate) == name)
    });
    // Without the sources' variables, the daemon's sweep deletes the password in WordPress instead.
    let build = document.filter(|_| !grants.is_empty()).and_then(|document| build_server(&document).ok());
    let issuer = build.as_ref().and_then(|build| build.snapshot.get_issuer());
    results.extend(grants.iter().map(|(id, _)| cleanup::end_grant(id, issuer, records)));
    results.into_iter().collect::<std::io::Result<()>>()?;
    if forget_passwords {
        grants.iter().try_for_each(|(id, _)| records.remove(RecordKind::Grants, id))?;
    }
    records.sync_revocations()?;
    ensure!(tokens.len() + grants.len() > 0, "there is no token named {name} in {records}, and no such grant");
    print_note(format_args!("Revoked {name}."));
    Ok(())
}

fn print_token_table(records: &Records) -> Result<()> {
    let format_time =
        |seconds| humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds)).to_string();
    let build_row = |name, access: &str, created, expires: Option<u64>, tools| {
        let expires = expires.map_or("never".into(), |expires| {
            if expires > get_unix_time() { format_time(expires) } else { "expired".into() }
        });
        [name, access.into(), format_time(created), expires, tools]
    };
    let describe_access = |write| if write { "write" } else { "read" };
    let mut rows = Vec::new();
    for (_, token) in tokens::list_tokens(records)? {
        let tools = if token.tools.is_empty() { "*".into() } else { token.tools.join(" ") };
        let (access, tools) =
            if token.approve { ("review", "none".into()) } else { (describe_access(token.write), tools) };
        rows.push(build_row(token.name, access, token.created, token.expires, tools));
    }
    let mut grants = records.list_records::<Grant>(RecordKind::Grants)?;
    grants.sort_by_key(|(_, grant)| grant.created);
    for (id, grant) in grants {
        if !grant.is_live() {
            if grant.get_wordpress_user().is_some() {
                let name = grant.subject.get_name();
                print_note(format_args!(
                    "warning: {id} has ended, but the Application Password of {name} is not known to be deleted."
                ));
            }
            continue;
        }
        let tools = format!("those of {}, for {:?}", grant.subject.get_name(), grant.client_name);
        rows.push(build_row(id, describe_access(grant.write), grant.created, Some(grant.expires), tools));
    }
    let Some(width) = rows.iter().map(|[name, ..]| name.len().max(4)).max() else {
        print_note(format_args!("There are no tokens in {records}. `mcpman token add NAME` makes one."));
        return Ok(());
    };
    rows.insert(0, ["NAME", "ACCESS", "CREATED", "EXPIRES", "TOOLS"].map(String::from));
    for [name, access, created, expires, tools] in rows {
        print(format_args!("{name:width$}  {access:6}  {created:20}  {expires:20}  {tools}"))?;
    }
    Ok(())
}
