//! Plans the changes to Apache.

use anyhow::{Result, anyhow, ensure};
use url::Url;

use super::{
    file_edit::FileEdit,
    step::{Inverse, Step},
};
use crate::{
    cli::{
        apache::{Apache, INCLUDE_FILE, PASS_AUTHORIZATION_DIRECTIVE, VirtualHost, drops_authorization},
        doctor,
        system_command::is_unit_active,
    },
    daemon::listener::DEFAULT_SOCKET,
};

const NGINX_EXAMPLE: &str = include_str!("../../../examples/nginx.conf");

pub struct WebServer {
    apache: Apache,
    virtual_host: VirtualHost,
}

impl WebServer {
    /// `None` if `endpoint_url` already reaches mcpman through a web server that setup cannot edit.
    pub fn find(endpoint_url: &Url) -> Result<Option<Self>> {
        let find_in_apache = || {
            ensure!(is_unit_active("apache2"), "the unit apache2 is not running");
            let apache = Apache::inspect()?;
            Ok(Self { virtual_host: apache.find_virtual_host(endpoint_url)?, apache })
        };
        match find_in_apache() {
            Ok(web_server) => Ok(Some(web_server)),
            Err(_) if doctor::reaches_mcpman(endpoint_url) => Ok(None),
            Err(error) => Err(anyhow!("{error:#}.\n\n{}", describe_manual_steps(endpoint_url))),
        }
    }

    /// Returns the directives that send requests to mcpman's socket without the include.
    pub fn list_socket_routes(&self) -> Vec<String> {
        self.virtual_host.find_directives(DEFAULT_SOCKET).map(|directive| directive.text.clone()).collect()
    }

    /// These routes stay, because Apache would otherwise serve the source of the pool's scripts.
    pub fn describe_other_routes(&self, endpoint_url: &Url) -> Option<String> {
        let endpoint_routes = self.virtual_host.find_routes(endpoint_url.path(), DEFAULT_SOCKET);
        (self.list_socket_routes().len() > endpoint_routes.len()).then(|| {
            format!(
                "The virtual host at {} keeps its other routes to {DEFAULT_SOCKET}, where paths that are not mcpman's \
                 get 404. Remove the PHP code before you remove those routes, or Apache will serve its source.",
                self.virtual_host
            )
        })
    }

    /// Returns the steps before the reload. `wordpress_url` is the site at which users sign in.
    pub fn plan_changes(&self, endpoint_url: &Url, wordpress_url: Option<&Url>) -> Vec<Step> {
        let Self { apache, virtual_host } = self;
        let (mut new_lines, mut obsolete, mut modules) = (Vec::new(), Vec::new(), Vec::new());
        // The include may be in another file.
        let is_routed = doctor::reaches_mcpman(endpoint_url);
        if !is_routed {
            modules.extend(["proxy", "proxy_fcgi"]);
        }
        let has_socket_route = !self.list_socket_routes().is_empty();
        if !virtual_host.has_include() && (has_socket_route || !is_routed) {
            new_lines.push(format!("Include {INCLUDE_FILE}"));
            obsolete = virtual_host.find_routes(endpoint_url.path(), DEFAULT_SOCKET);
        }
        let local_site = wordpress_url.filter(|url| url.origin() == endpoint_url.origin());
        if local_site.is_some_and(|url| drops_authorization(apache, virtual_host, url)) {
            new_lines.push(PASS_AUTHORIZATION_DIRECTIVE.into());
            modules.push("setenvif");
        }
        modules.retain(|module| !apache.has_module(module));
        let enable_module = |module| {
            Step::from_command(format!("a2enmod {module}"), Inverse::InOrder(format!("a2dismod --purge {module}")))
        };
        let mut steps: Vec<_> = modules.into_iter().map(enable_module).collect();
        if !new_lines.is_empty() {
            let new_content = virtual_host.edit_content(&new_lines, &obsolete);
            steps.push(Step::from_edit(FileEdit::new(&virtual_host.file, virtual_host.content.clone(), new_content)));
        }
        // An include that was added by hand may not be loaded yet.
        if !steps.is_empty() || !is_routed {
            steps.push(Step::from_command("apache2ctl configtest", Inverse::None));
        }
        steps
    }
}

fn describe_manual_steps(endpoint_url: &Url) -> String {
    let host = endpoint_url.host_str().unwrap_or_default();
    let steps = if is_unit_active("nginx") {
        format!(
            "setup does not edit nginx. Add this above the `server` block of {host}:\n\n{}\n\n\
             Add this inside that block, and run `nginx -t && systemctl reload nginx`:\n\n{}",
            extract_nginx_block("upstream ", "\n}"),
            extract_nginx_block("    location ~", "\n    }")
        )
    } else {
        format!(
            "Add this line to the HTTPS <VirtualHost> of {host}, above any RewriteRule:\n\n    Include {INCLUDE_FILE}\n\n\
             Enable the modules, and load the configuration:\n\n    a2enmod proxy_fcgi\n    systemctl restart apache2"
        )
    };
    format!("{steps}\n\nThen run setup again. Once {endpoint_url} reaches mcpman, it does the remaining steps.")
}

fn extract_nginx_block(start: &str, end: &str) -> &'static str {
    let text = &NGINX_EXAMPLE[NGINX_EXAMPLE.find(start).expect("the example has this block")..];
    &text[..text.find(end).expect("the block is closed") + end.len()]
}
