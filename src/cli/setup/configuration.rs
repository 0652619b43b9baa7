//! Plans the changes to mcpman.toml and mcpman.env.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Command, FromArgMatches};
use serde_json::json;
use url::Url;

use super::{
    file_edit::FileEdit,
    php_pool::PhpPool,
    step::{CONFIG_FILE, Step},
    target::Target,
    toml_merge::add_missing_settings,
};
use crate::{
    config::{Config, Document, Storage, access::OAuth, read_text_file},
    daemon::build::build_server,
    import::wordpress,
};

const ENV_FILE: &str = "/etc/mcpman/mcpman.env";
const SHIPPED_CONFIG: &str = include_str!("../../../systemd/debian/mcpman.toml");
const STDTBANK_CONFIG: &str = include_str!("../../../examples/stdtbank.toml");
const PREAMBLE: &str = "# Made by `mcpman setup`. After an edit, run `systemctl reload mcpman`.\n\
                        state_dir = \"/var/lib/mcpman\"\n";
const POOL_VARIABLES: [&str; 3] = ["STDT_REST_BASE_URL", "STDT_REST_USERNAME", "STDT_REST_APPLICATION_PASSWORD"];
const PUBLISH_SETTINGS: &str = "writes = true\nexpose = [\"read\", \"drafts\", \"publish\"]\n";
/// A tool of the `publish` group.
const PUBLISH_TOOL: &str = "update_posts";

pub struct ConfigPlan {
    pub steps: Vec<Step>,
    pub notes: Vec<String>,
    pub storage: Storage,
    /// The site at which users sign in, if it is known.
    pub wordpress_url: Option<Url>,
}

pub fn plan_configuration(target: &Target, publish: bool, pool: Option<&PhpPool>) -> Result<ConfigPlan> {
    // Read first, so that an edit during the requests to WordPress fails the step instead of being overwritten.
    let old_content = fs::read(CONFIG_FILE).with_context(|| format!("cannot read {CONFIG_FILE}"))?;
    let document = Document::read(CONFIG_FILE.as_ref())?;
    let (config, old_text) = (Config::load(&document)?, read_text_file(CONFIG_FILE.as_ref())?);
    let endpoint_url = &target.endpoint_url;
    if let Some(url) = &config.settings.public_url {
        ensure!(
            url.as_str().trim_end_matches('/') == endpoint_url.as_str(),
            "server.url in {CONFIG_FILE} is {url}, not {endpoint_url}. Changing it signs every assistant out, \
             so edit it yourself, and run setup again"
        );
    }
    let mut plan =
        ConfigPlan { steps: Vec::new(), notes: Vec::new(), storage: config.storage.clone(), wordpress_url: None };
    let new_text = if config.sources.is_empty() && config.prompts.is_empty() && config.resources.is_empty() {
        let base_text = if old_text == SHIPPED_CONFIG { PREAMBLE } else { &old_text };
        add_missing_settings(base_text, &plan.generate_settings(target, publish, pool)?)?
    } else if publish && !has_publish_tools(&document)? {
        plan.wordpress_url = Some(target.home_url.clone());
        regenerate_for_publishing(&old_text, target)?
    } else {
        plan.enable_oauth(&document, &config, &old_text, target)?
    };
    if new_text != old_text {
        plan.steps.push(Step::from_edit(FileEdit::new(CONFIG_FILE, old_content, new_text)));
    }
    Ok(plan)
}

impl ConfigPlan {
    /// Returns the tables for a configuration that serves nothing yet.
    fn generate_settings(&mut self, target: &Target, publish: bool, pool: Option<&PhpPool>) -> Result<String> {
        self.wordpress_url = Some(target.home_url.clone());
        if let Some(pool) = pool {
            if self.copy_pool_variables(pool)? {
                return Ok(generate_stdtbank_settings(target, publish));
            }
            self.notes.push(format!(
                "Neither the pool nor {ENV_FILE} sets all of {}, so mcpman serves the WordPress tools instead of the pool's.",
                POOL_VARIABLES.join(", ")
            ));
        }
        let (text, notes) = generate_wordpress_settings(target, publish)?;
        self.notes.extend(notes);
        Ok(text)
    }

    /// Returns whether all variables are then set.
    fn copy_pool_variables(&mut self, pool: &PhpPool) -> Result<bool> {
        let describe_error = || format!("cannot read {ENV_FILE}");
        let old_content = fs::read(ENV_FILE).with_context(describe_error)?;
        let mut text = read_text_file(ENV_FILE.as_ref()).with_context(describe_error)?;
        let mut details = Vec::new();
        for name in POOL_VARIABLES {
            let names = text.lines().filter_map(|line| line.split_once('=')).map(|(name, _)| name.trim());
            if names.into_iter().any(|other| other.trim_start_matches("export ") == name) {
                continue;
            }
            let Some(value) = pool.get_variable(name)? else { return Ok(false) };
            text = format!("{}\n{name}='{value}'\n", text.trim_end());
            details.push(format!("{name}, from {}", pool.file.display()));
        }
        if !details.is_empty() {
            self.steps.push(Step::EditFile { edit: FileEdit::new(ENV_FILE, old_content, text), details });
        }
        Ok(true)
    }

    /// An owner who has set `server.url` has also chosen how users sign in.
    fn enable_oauth(&mut self, document: &Document, config: &Config, text: &str, target: &Target) -> Result<String> {
        if let Some(oauth) = &config.oauth {
            if let OAuth::BuiltIn { sign_in: Some(sign_in), .. } = oauth {
                self.wordpress_url = Some(sign_in.home.clone());
            }
            return Ok(text.into());
        }
        let mut settings = format!("[server]\nurl = \"{}\"\n", target.endpoint_url);
        let built_sources = build_server(document)?.sources;
        for source in config.sources.values().filter(|source| source.kind.get_ref() == "wordpress") {
            if built_sources[&source.name].get_address().trim_end_matches('/')
                == target.home_url.as_str().trim_end_matches('/')
            {
                settings += &format!("\n[access]\nsign_in = {}\n", json!(source.name));
                self.wordpress_url = Some(target.home_url.clone());
                break;
            }
        }
        add_missing_settings(text, &settings)
    }
}

fn has_publish_tools(document: &Document) -> Result<bool> {
    Ok(build_server(document)?.snapshot.catalog.iter_all_entries().any(|entry| &*entry.name == PUBLISH_TOOL))
}

/// Replaces only a file that is exactly what setup writes without `--publish`.
fn regenerate_for_publishing(old_text: &str, target: &Target) -> Result<String> {
    let generate = |publish| add_missing_settings(PREAMBLE, &generate_wordpress_settings(target, publish)?.0);
    if old_text.starts_with(PREAMBLE) && old_text == generate(false)? {
        return generate(true);
    }
    bail!(
        "--publish would replace your settings in {CONFIG_FILE}. Set these in the table of its \"wordpress\" source, \
         and run `systemctl reload mcpman`:\n\n{PUBLISH_SETTINGS}"
    )
}

/// Returns the tables and the notes of `init wordpress --sign-in`.
fn generate_wordpress_settings(target: &Target, publish: bool) -> Result<(String, Vec<String>)> {
    let arguments = ["init", "--sign-in"].into_iter().chain(publish.then_some("--publish"));
    let matches = wordpress::Options::augment_args(Command::new("init")).try_get_matches_from(arguments)?;
    let options = wordpress::Options::from_arg_matches(&matches)?;
    let generated = wordpress::generate_config(target.home_url.as_str(), &options).with_context(|| {
        format!(
            "cannot use {} as a WordPress site (for another source, write {CONFIG_FILE} with `mcpman init` first)",
            target.home_url
        )
    })?;
    Ok((generated.format_toml(), generated.notes.into_iter().collect()))
}

/// The pool's server, with a second source at which users sign in.
fn generate_stdtbank_settings(target: &Target, publish: bool) -> String {
    let tables = STDTBANK_CONFIG.split_once("[server]\n").expect("the example has this table").1;
    format!(
        "[server]\nurl = \"{}\"\n{tables}\n\
         [access]\nsign_in = \"wordpress\"\nsign_in_tools = [\"get_entity_details\"]\n\n\
         [sources.wordpress]\nkind = \"wordpress\"\nurl = \"${{STDT_REST_BASE_URL}}\"\n{}",
        target.endpoint_url,
        if publish { PUBLISH_SETTINGS } else { "" }
    )
}
