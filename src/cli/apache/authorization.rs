//! Whether Apache passes the `Authorization` header to WordPress.
//!
//! WordPress responds to a wrong password as it does to a missing header, so no request without a valid password can
//! show this. It is derived from the configuration instead.

use std::{
    fs::File,
    io::{self, Read},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::Path,
};

use nix::fcntl::OFlag;
use url::Url;

use super::{
    directives::{Directive, parse_directives},
    dump::Apache,
    virtual_host::{INCLUDE_FILE, VirtualHost},
};

/// Unlike `CGIPassAuth`, this is valid outside a `<Directory>`.
pub const PASS_AUTHORIZATION_DIRECTIVE: &str = r#"SetEnvIfNoCase ^Authorization$ "(.+)" HTTP_AUTHORIZATION=$1"#;
const MAX_FILE_BYTES: u64 = 4 << 20;

/// True if PHP-FPM serves `home_url` from the document root, and no directive passes the header to it.
pub fn drops_authorization(apache: &Apache, virtual_host: &VirtualHost, home_url: &Url) -> bool {
    let Some(document_root) = virtual_host.iter_arguments("DocumentRoot").last() else { return false };
    let home_directory = Path::new(document_root).join(home_url.path().trim_matches('/'));
    // mod_php reads the header itself.
    if apache.iter_modules().any(|module| module.starts_with("php")) || !home_directory.join("index.php").exists() {
        return false;
    }
    let files = apache.iter_included_files().filter(|file| file != Path::new(INCLUDE_FILE));
    let global_directives: Vec<_> = files.flat_map(|file| read_global_directives(&file)).collect();
    let directives = || virtual_host.directives.iter().chain(&global_directives);
    let allows_overrides = directives().any(|directive| {
        (directive.has_name("AllowOverride") || directive.has_name("AllowOverrideList"))
            && !directive.get_argument().eq_ignore_ascii_case("None")
    });
    let htaccess_files = home_directory.ancestors().map(|directory| directory.join(".htaccess"));
    let overrides: Vec<_> =
        htaccess_files.filter(|_| allows_overrides).flat_map(|file| read_global_directives(&file)).collect();
    let passes_header = |directive: &Directive| {
        let is_inactive = directive.has_name("RewriteRule") && !apache.has_module("rewrite");
        (directive.has_name("CGIPassAuth") && directive.get_argument().eq_ignore_ascii_case("On"))
            || (directive.text.to_uppercase().contains("HTTP_AUTHORIZATION") && !is_inactive)
    };
    directives().any(|directive| directive.text.contains("fcgi://"))
        && !directives().chain(&overrides).any(passes_header)
}

/// Returns the directives outside any `<VirtualHost>`.
fn read_global_directives(file: &Path) -> Vec<Directive> {
    let (mut directives, mut is_in_section) = (parse_directives(&read_regular_file(file).unwrap_or_default()), false);
    directives.retain(|directive| {
        is_in_section = directive.has_name("<VirtualHost") || (is_in_section && !directive.has_name("</VirtualHost"));
        !is_in_section
    });
    directives
}

/// Root reads a `.htaccess` that the site's PHP can replace with a FIFO, a link to a device, or a file of any size.
fn read_regular_file(path: &Path) -> io::Result<Vec<u8>> {
    // O_PATH does not open the file itself, and the descriptor keeps it from being swapped after the check.
    let handle = File::options().read(true).custom_flags(OFlag::O_PATH.bits()).open(path)?;
    let mut content = Vec::new();
    if handle.metadata()?.is_file() {
        File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))?.take(MAX_FILE_BYTES).read_to_end(&mut content)?;
    }
    Ok(content)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_the_start_of_a_regular_file_is_read() {
        let directory = tempfile::tempdir().unwrap();
        let [fifo, device, large, link] = ["fifo", "device", "large", "link"].map(|name| directory.path().join(name));
        nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
        symlink("/dev/zero", &device).unwrap();
        File::create(&large).unwrap().set_len(2 * MAX_FILE_BYTES).unwrap();
        symlink(&large, &link).unwrap();
        assert_eq!(
            [fifo, device, link].map(|path| read_regular_file(&path).unwrap().len() as u64),
            [0, 0, MAX_FILE_BYTES]
        );
    }
}
