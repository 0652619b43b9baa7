//! `mcpman stdio`

use anyhow::Result;
use clap::Args;

use super::{config_flag::ConfigFlag, runtime::block_on};
use crate::{config::LaunchMode, daemon::ShutdownSignals};

#[derive(Args)]
pub struct Stdio {
    #[command(flatten)]
    config: ConfigFlag,
}

impl Stdio {
    pub fn run(self) -> Result<()> {
        let server = self.config.create_local_server(LaunchMode::DesktopClient)?;
        block_on(async { Ok(ShutdownSignals::new()?.serve_stdio(&server).await?) })
    }
}
