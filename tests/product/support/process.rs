//! The `mcpman` binary, run in a temporary directory.

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use nix::{sys::signal, unistd::Pid};
use tempfile::TempDir;

use super::*;

pub const PASSWORD: &str = "s3cr3t pass w0rd";

/// A source `api` with a credential, and a tool `get` on it.
pub fn build_basic_config(upstream: &MockUpstream) -> String {
    format!(
        r#"
[sources.api]
kind = "http"
url = "{}"
auth = {{ username = "mcp", password = "{PASSWORD}" }}
writes = true

[tools.get]
description = "Reads an item."
source = "api"
path = "items/{{id}}"
params.id = {{ type = "integer", minimum = 1 }}
params.wait = {{ type = "integer", optional = true }}
"#,
        upstream.url
    )
}

/// A tool on the source `api`.
pub fn declare_tool(name: &str, keys: &str) -> String {
    format!("\n[tools.{name}]\ndescription = \"A test.\"\nsource = \"api\"\n{keys}\n")
}

#[derive(Clone)]
pub struct TestEnvironment(Arc<TempDir>, String);

pub struct CommandOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl TestEnvironment {
    /// Keeps its state in the Redis that `MCPMAN_TEST_REDIS` names, if it does, so that one suite tests both stores.
    pub fn new(config: &str) -> Self {
        Self::with_store(config, std::env::var("MCPMAN_TEST_REDIS").ok())
    }

    pub fn on_files(config: &str) -> Self {
        Self::with_store(config, None)
    }

    fn with_store(config: &str, redis: Option<String>) -> Self {
        let directory = TempDir::new().unwrap();
        let store = redis.map(|url| format!("\n[store]\nurl = '{url}'\nprefix = {:?}\n", directory.path()));
        let environment = Self(Arc::new(directory), store.unwrap_or_default());
        environment.write_config(config);
        environment
    }

    pub fn write_config(&self, config: &str) {
        self.write("mcpman.toml", config.to_owned() + &self.1);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn list_files(&self, directory: &str) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.path(directory))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let binary = std::env::var_os("MCPMAN_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_mcpman").into());
        let mut command = Command::new(binary);
        command.args(arguments).current_dir(self.0.path()).env_clear().env("MCPMAN_CONFIG", self.path("mcpman.toml"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> CommandOutput {
        run(&mut self.build_command(arguments), "")
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn run_expect_success(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.code, 0, "{arguments:?}: {}", output.stderr);
        output.stdout.trim_end().into()
    }

    /// The standard error of a command that must fail.
    #[track_caller]
    pub fn run_expect_failure(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.code, 1, "{arguments:?}: {}{}", output.stdout, output.stderr);
        output.stderr
    }

    /// A daemon that requires tokens.
    pub fn serve(&self) -> Daemon {
        Daemon::start(self, self.build_command(&["serve", "--http", "127.0.0.1:0"]))
    }

    /// A daemon with `--no-auth`, and FastCGI on `mcpman.sock`.
    pub fn serve_without_auth(&self) -> Daemon {
        Daemon::start(
            self,
            self.build_command(&["serve", "--http", "127.0.0.1:0", "--no-auth", "--fastcgi", "mcpman.sock"]),
        )
    }
}

pub fn run(command: &mut Command, input: impl Into<Vec<u8>>) -> CommandOutput {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    CommandOutput { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub struct Daemon {
    pub environment: TestEnvironment,
    pub url: String,
    child: Child,
    log: String,
}

impl Daemon {
    pub fn start(environment: &TestEnvironment, mut command: Command) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let log = format!("{}.log", COUNT.fetch_add(1, SeqCst));
        let child = command.stderr(fs::File::create(environment.path(&log)).unwrap()).spawn().unwrap();
        let mut daemon = Self { environment: environment.clone(), url: String::new(), child, log };
        let line = daemon.wait_for_log("listening on http://");
        daemon.url = format!("{}/mcp", line.split(' ').find(|word| word.starts_with("http://")).unwrap());
        daemon
    }

    /// Another path of its server.
    pub fn at(&self, path: &str) -> Client {
        Client::new(&self.url.replace("/mcp", path))
    }

    pub fn create_client(&self) -> Client {
        Client::new(&self.url)
    }

    /// A client with a new token, made with these arguments to `token add`.
    pub fn create_client_with_token(&self, arguments: &[&str]) -> Client {
        self.create_client().with_header(
            "Authorization",
            &format!("Bearer {}", self.environment.run_expect_success(&[&["token", "add"], arguments].concat())),
        )
    }

    pub fn read_log(&self) -> String {
        self.environment.read(&self.log)
    }

    /// The first line of the log that contains `expected`.
    #[track_caller]
    pub fn wait_for_log(&self, expected: &str) -> String {
        wait_until(&format!("the log has {expected:?}"), || {
            let log = self.read_log();
            assert!(!log.starts_with("mcpman: ") && !log.contains("\nmcpman: "), "{log}");
            log.contains(expected) && log.ends_with('\n')
        });
        self.read_log().lines().find(|line| line.contains(expected)).unwrap().into()
    }

    pub fn send_signal(&self, signal: signal::Signal) {
        signal::kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn reload_config(&self, config: &str) {
        let reloads = || self.read_log().matches("reloaded").count();
        let before = reloads();
        self.environment.write_config(config);
        self.send_signal(signal::SIGHUP);
        wait_until("the reload is logged", || reloads() > before);
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

/// With SIGKILL.
impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}", self.read_log().chars().take(4000).collect::<String>());
        }
    }
}

/// An open daemon with [`build_basic_config`] and `extra`, in front of an upstream that echoes.
pub fn start_echo_daemon(extra: &str) -> (Daemon, MockUpstream) {
    let upstream = MockUpstream::start(echo_target);
    (TestEnvironment::new(&(build_basic_config(&upstream) + extra)).serve_without_auth(), upstream)
}
