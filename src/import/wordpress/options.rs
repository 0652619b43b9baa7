//! The flags and environment variables of `init wordpress`.

pub const USERNAME_VARIABLE: &str = "STDT_REST_USERNAME";
pub const PASSWORD_VARIABLE: &str = "STDT_REST_APPLICATION_PASSWORD";

#[derive(clap::Args)]
pub struct Options {
    /// Read as the user in STDT_REST_USERNAME, drafts and private posts included
    #[arg(long)]
    pub private: bool,
    /// Add tools that create, read and edit drafts
    #[arg(long)]
    pub write: bool,
    /// Like --write, and add tools that publish, edit published posts, upload files and moderate comments
    #[arg(long)]
    pub publish: bool,
    /// Add a tool for each ability that the site shows over REST
    #[arg(long)]
    pub abilities: bool,
    /// Let users sign in with their WordPress account, and act as them
    #[arg(long, conflicts_with = "private")]
    pub sign_in: bool,
    /// Add a tool for each route of a plugin, such as wc/v3
    #[arg(long = "namespace", value_name = "NS")]
    pub namespaces: Vec<String>,
    /// Include these plugin tools although their routes may return secrets, such as 'wc_get_settings*'
    #[arg(long = "name", value_name = "GLOB", requires = "namespaces")]
    pub sensitive_tool_globs: Vec<String>,
}

impl Options {
    pub fn allows_writes(&self) -> bool {
        self.write || self.publish
    }

    pub fn authenticates_reads(&self) -> bool {
        self.private || self.sign_in
    }
}
