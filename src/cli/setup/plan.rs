//! Decides what `setup` has to change. It changes nothing itself.

use std::{fmt, path::PathBuf};

use anyhow::{Result, ensure};

use super::{
    configuration::{ConfigPlan, plan_configuration},
    php_pool::PhpPool,
    step::{CONFIG_FILE, Inverse, Step},
    target::Target,
    web_server::WebServer,
};
use crate::{
    cli::system_command::{is_unit_active, is_unit_enabled},
    config::Storage,
    daemon::{listener::DEFAULT_SOCKET, privileges::SERVICE_USER},
};

const SOCKET_UNIT: &str = "mcpman.socket";
const SERVICE_UNIT: &str = "mcpman.service";

pub struct Plan {
    pub steps: Vec<Step>,
    notes: Vec<String>,
}

impl Plan {
    /// Everything that can be checked offline comes before the first step that visitors or clients can notice.
    pub fn create(target: &Target, publish: bool, session_directory: Option<PathBuf>) -> Result<Self> {
        let (url, pools) = (&target.endpoint_url, PhpPool::find_all()?);
        let pool = pools.first();
        ensure!(pool.is_some() || session_directory.is_none(), "--sessions needs a PHP pool on {DEFAULT_SOCKET}");
        let web_server = WebServer::find(url)?;
        let ConfigPlan { steps, notes, storage, wordpress_url } = plan_configuration(target, publish, pool)?;
        let mut plan = Self { steps, notes };
        let changes_config = !plan.steps.is_empty();
        if changes_config || pool.is_some() {
            let command_line = format!("runuser -u {SERVICE_USER} -- mcpman check --config {CONFIG_FILE}");
            plan.steps.push(Step::from_command(command_line, Inverse::None));
        }
        let apache_steps =
            web_server.as_ref().map(|server| server.plan_changes(url, wordpress_url.as_ref())).unwrap_or_default();
        let reloads_apache = !apache_steps.is_empty();
        plan.steps.extend(apache_steps);
        for pool in &pools {
            plan.steps.extend(pool.plan_shutdown()?);
        }
        if let Some(pool) = pool {
            let routes = web_server.as_ref().map(WebServer::list_socket_routes).unwrap_or_default();
            plan.add_cut_over(pool, session_directory.or_else(|| pool.find_session_directory(&routes)), storage)?;
            plan.notes.extend(web_server.as_ref().and_then(|server| server.describe_other_routes(url)));
        }
        plan.add_daemon_start(changes_config);
        if reloads_apache {
            let inverse = Inverse::AfterFiles("systemctl reload-or-restart apache2".into());
            plan.steps.push(Step::from_command("systemctl reload apache2", inverse));
        }
        plan.steps.push(Step::RunDoctor { url: url.clone(), awaits_reload: reloads_apache });
        Ok(plan)
    }

    pub fn has_changes(&self) -> bool {
        self.steps.iter().any(|step| !matches!(step, Step::RunDoctor { .. }))
    }

    fn add_cut_over(&mut self, pool: &PhpPool, session_directory: Option<PathBuf>, storage: Storage) -> Result<()> {
        self.notes.push(format!(
            "mcpman replaces the PHP pool in {}. Its clients then get 401 until they sign in, or send a token from \
             `mcpman token add NAME`.",
            pool.file.display()
        ));
        let reason = match (session_directory, storage) {
            (Some(source), Storage::Files { sessions: destination, .. }) => {
                ensure!(source.is_dir(), "{} is not a directory", source.display());
                if source != destination {
                    self.steps.push(Step::CopySessions { source, destination });
                }
                return Ok(());
            }
            (None, Storage::Files { .. }) => "their directory was not found (pass --sessions DIRECTORY)",
            (_, Storage::Redis(_)) => "the store is Redis",
        };
        self.notes.push(format!("The pool's sessions are not copied, because {reason}. Clients will start new ones."));
        Ok(())
    }

    fn add_daemon_start(&mut self, changes_config: bool) {
        let mut add_step = |action: &str, inverse_action: &str, unit: &str| {
            let inverse = Inverse::InOrder(format!("systemctl {inverse_action} {unit}"));
            self.steps.push(Step::from_command(format!("systemctl {action} {unit}"), inverse));
        };
        // Enabling or disabling the service does the same to the socket.
        if !is_unit_enabled(SERVICE_UNIT) && !is_unit_enabled(SOCKET_UNIT) {
            add_step("enable", "disable", SERVICE_UNIT);
        }
        let is_running = is_unit_active(SERVICE_UNIT);
        for unit in [SOCKET_UNIT, SERVICE_UNIT].into_iter().filter(|unit| !is_unit_active(unit)) {
            add_step("start", "stop", unit);
        }
        // Unlike a reload, a restart returns only when the new configuration is active. It loses no call either.
        if is_running && changes_config {
            let command_line = format!("systemctl restart {SERVICE_UNIT}");
            self.steps.push(Step::from_command(&command_line, Inverse::AfterFiles(command_line.clone())));
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.has_changes() {
            return writeln!(f, "mcpman is set up already, so there is nothing to change.");
        }
        writeln!(f, "Plan:")?;
        for (step, number) in self.steps.iter().zip(1..) {
            writeln!(f, "{number:3}. {step}")?;
            if let Step::EditFile { details, .. } = step {
                details.iter().try_for_each(|line| writeln!(f, "       + {line}"))?;
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "\nNote: {note}"))
    }
}
