//! `mcpman init`

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};

use super::output::{print, print_note};
use crate::{
    config::Document,
    daemon::build::build_server,
    import::{
        ConfigOutline, GeneratedConfig, database_server,
        generated_file::{add_preamble, read_previous_file, replace_file},
        openapi, sqlite, wordpress,
    },
};

#[derive(Args)]
pub struct Init {
    #[command(subcommand)]
    input: InputSource,
    /// Write the configuration to this new file, rather than to standard output
    #[arg(long, value_name = "FILE", global = true)]
    output: Option<PathBuf>,
    /// Replace the file of --output, which an earlier init made. Keep your edits in a file that includes it
    #[arg(long, global = true, requires = "output")]
    update: bool,
}

#[derive(Subcommand)]
enum InputSource {
    /// From a WordPress site
    Wordpress {
        /// The site's home page
        url: String,
        #[command(flatten)]
        options: wordpress::Options,
    },
    /// From a Swagger 2.0 or OpenAPI 3 spec, in JSON or YAML
    Openapi {
        #[arg(value_name = "FILE|URL")]
        spec: String,
        #[command(flatten)]
        options: openapi::Options,
    },
    /// From a SQLite database
    Sqlite { file: PathBuf },
    /// From the PostgreSQL database whose URL is in the variable DATABASE_URL
    Postgres,
    /// From the MySQL or MariaDB database whose URL is in the variable DATABASE_URL
    Mysql,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let output = self.output.as_deref();
        let previous_text = output.map(|path| read_previous_file(path, self.update)).transpose()?.flatten();
        let previous = previous_text.as_deref().map(ConfigOutline::parse).transpose();
        let previous = previous.context("cannot update the --output file")?.unwrap_or_default();
        let config = self.input.generate_config(&previous)?;
        config.notes.iter().for_each(print_note);
        let validation =
            build_server(&Document::from_text("the generated configuration", &config.format_toml_with_placeholders()));
        let summary =
            validation.context("the generated configuration is invalid, so nothing was written")?.summarize_catalog();

        let text = add_preamble(&config.format_toml(), output)?;
        match (output, previous_text) {
            (Some(path), Some(previous_text)) => update_file(path, &previous, &previous_text, &text)
                .with_context(|| format!("cannot update {}", path.display()))?,
            (Some(path), None) => File::create_new(path)
                .and_then(|mut file| file.write_all(text.as_bytes()))
                .with_context(|| format!("cannot write {}", path.display()))?,
            (None, _) => print(text.trim_end())?,
        }
        print_note(format_args!("generated {summary}"));
        if !config.variables.is_empty() {
            let names = Vec::from_iter(config.variables).join(", ");
            print_note(format_args!(
                "set these in the environment, or in mcpman.env beside the configuration: {names}"
            ));
        }
        Ok(())
    }
}

impl InputSource {
    fn generate_config(self, previous: &ConfigOutline) -> Result<GeneratedConfig> {
        match self {
            Self::Wordpress { url, options } => wordpress::generate_config(&url, &options),
            Self::Openapi { spec, options } => openapi::generate_config(&spec, &options, previous),
            Self::Sqlite { file } => sqlite::generate_config(&file),
            Self::Postgres => database_server::generate_postgres_config(),
            Self::Mysql => database_server::generate_mysql_config(),
        }
    }
}

fn update_file(path: &Path, previous: &ConfigOutline, previous_text: &str, text: &str) -> Result<()> {
    if previous_text == text {
        print_note(format_args!("{} is up to date", path.display()));
        return Ok(());
    }
    ConfigOutline::parse(text)?.describe_tool_changes(previous).iter().for_each(print_note);
    let backup_path = replace_file(path, previous_text, text)?;
    print_note(format_args!(
        "the previous version is in {}; `mcpman check` validates your edits",
        backup_path.display()
    ));
    Ok(())
}
