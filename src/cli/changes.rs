//! `mcpman changes`

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use serde_json::Value;

use super::{
    config_flag::ConfigFlag,
    output::{print, print_note},
    runtime::block_on,
};
use crate::{
    auth::Reviewer,
    config::{self, Config, LaunchMode},
    journal::{Change, ChangeFilter, Journal, escape_invisible},
    store::Records,
};

#[derive(Args)]
pub struct Changes {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    config: ConfigFlag,
}

#[derive(Subcommand)]
enum Action {
    /// Show every pending change, and the latest others
    List {
        /// Print an array of objects
        #[arg(long)]
        json: bool,
        /// The number of changes to show besides the pending ones
        #[arg(long, value_name = "COUNT", default_value_t = 1000)]
        limit: usize,
    },
    /// Show one change, with its diff and outcome
    Show { id: String },
    /// Run a pending change, as its caller
    Approve { id: String },
    /// Reject a pending change
    Reject { id: String },
    /// Undo a change, unless its object was modified since
    Undo { id: String },
}

impl Changes {
    pub fn run(self) -> Result<()> {
        let reviewer = Reviewer::new_owner();
        let create_server = || self.config.create_local_server(LaunchMode::Operator);
        let id = match &self.action {
            Action::List { json, limit } => return print_list(&self.open_journal()?, *json, *limit),
            Action::Show { id } => id.clone(),
            Action::Reject { id } => {
                if !self.open_journal()?.reject_change(id, &reviewer.name)? {
                    bail!("change {id} is not pending: its state is {}", self.find_change(id)?.state);
                }
                id.clone()
            }
            Action::Approve { id } => {
                let server = create_server()?;
                block_on(async { Ok(server.executor.approve_change(id, &reviewer).await?) })?;
                id.clone()
            }
            Action::Undo { id } => {
                let server = create_server()?;
                block_on(async { Ok(server.executor.undo_change(id, &reviewer, true).await?) })?
            }
        };
        print_change(&self.find_change(&id)?)
    }

    /// This needs only the store's settings, so it works without the sources' variables.
    fn open_journal(&self) -> Result<Journal> {
        let document = config::locate_config(self.config.config.as_deref(), LaunchMode::Operator)?;
        let storage = document.as_ref().map(Config::load_storage).transpose()?.unwrap_or_default();
        Ok(Journal::new(Records::open(&storage)?))
    }

    fn find_change(&self, id: &str) -> Result<Change> {
        let journal = self.open_journal()?;
        match journal.get_change(id, ChangeFilter::All)? {
            Some(change) => Ok(change),
            None => bail!("there is no change {id:?} in {}; `mcpman changes list` shows them", journal.records),
        }
    }
}

fn print_list(journal: &Journal, is_json: bool, limit: usize) -> Result<()> {
    let summarize = |change: std::io::Result<Change>| change.map(|change| change.to_summary_json());
    let mut summaries: Vec<_> = journal.iter_pending(ChangeFilter::All)?.map(summarize).collect::<Result<_, _>>()?;
    summaries.reverse();
    let history = journal.iter_changes(ChangeFilter::All, None)?.map(summarize);
    let mut history = history.filter(|summary| !summary.as_ref().is_ok_and(|summary| summary["state"] == "pending"));
    summaries.extend(history.by_ref().take(limit).collect::<Result<Vec<_>, _>>()?);
    if history.next().is_some() {
        print_note(format_args!("There are older changes than these {limit}; raise --limit to see them."));
    }
    if is_json {
        return Ok(print(Value::from(summaries))?);
    }
    if summaries.is_empty() {
        print_note(format_args!("There are no changes in {}.", journal.records));
    }
    for summary in summaries {
        let [id, state, time, caller, text] =
            ["id", "state", "time", "caller", "summary"].map(|key| summary[key].as_str().unwrap_or_default());
        print(format_args!("{id}  {state:8}  {time}  {caller}  {}", escape_invisible(text)))?;
    }
    Ok(())
}

fn print_change(change: &Change) -> Result<()> {
    let (state, time) = (change.state.to_string(), change.format_time());
    for (label, value) in [
        ("Change", Some(change.id.as_str())),
        ("State", Some(&state)),
        ("Time", Some(&time)),
        ("Caller", Some(&change.caller.name)),
        ("Tool", Some(&change.tool)),
        ("Undoes", change.undoes.as_ref().map(|target| target.id.as_str())),
        ("Reviewer", change.reviewer.as_deref()),
        ("Outcome", change.describe_outcome()),
    ] {
        if let Some(value) = value {
            print(format_args!("{label:9} {}", escape_invisible(value).replace('\n', "\n          ")))?;
        }
    }
    Ok(print(format_args!("\n{}", change.format_details()))?)
}
