//! `mcpman check`

use anyhow::Result;
use clap::Args;

use super::{
    config_flag::ConfigFlag,
    output::{print, print_note},
};
use crate::daemon::build::build_server;

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    config: ConfigFlag,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let document = self.config.load_document()?;
        let build = build_server(&document)?;
        build.warnings.iter().for_each(|warning| print_note(format_args!("warning: {warning}")));
        Ok(print(format_args!("{} is valid: {}", document.get_name(), build.summarize_catalog()))?)
    }
}
