//! Accumulates the generated tools.

use super::{options::Options, site::Site};
use crate::import::{generated_config::GeneratedConfig, names::NameAllocator, tool::Tool};

pub const SOURCE_NAME: &str = "site";

/// The tools generated so far, and the inputs that they depend on.
pub struct ToolSet<'a> {
    pub site: &'a Site,
    pub options: &'a Options,
    pub config: GeneratedConfig,
    pub names: NameAllocator,
    pub tool_count: usize,
    pub needs_credential: bool,
}

impl ToolSet<'_> {
    pub fn write_tool(&mut self, name: &str, mut tool: Tool, with_credential: bool) {
        tool.set_key("credential", (!with_credential).then_some(false));
        tool.write_table(name, SOURCE_NAME, &mut self.config.tools);
        self.tool_count += 1;
        self.needs_credential |= with_credential;
    }
}
