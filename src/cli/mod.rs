//! The command line. One file a command.

mod apache;
mod call;
mod changes;
mod check;
mod client;
mod config_flag;
mod demo;
mod doctor;
mod init;
mod local_client;
mod manuals;
mod output;
mod runtime;
mod serve;
mod setup;
mod stdio;
mod system_command;
mod token;
mod tools;

use std::{io, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use self::output::print_note;

/// Turns a WordPress site, a REST API or a database into an MCP server, behind the Apache that already serves the site.
#[derive(Parser)]
#[command(name = "mcpman", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Configure mcpman and Apache for a site, so that an assistant can sign in
    Setup(setup::Setup),
    /// Run the daemon
    Serve(serve::Serve),
    /// Speak MCP on standard input and output
    Stdio(stdio::Stdio),
    /// Serve a bundled sample, and show real calls to it
    Demo(demo::Demo),
    /// Validate the configuration, offline
    Check(check::Check),
    /// Show the tools as a client would see them
    Tools(tools::Tools),
    /// Call one tool
    Call(call::Call),
    /// List, approve, reject and undo changes
    Changes(changes::Changes),
    /// Generate a configuration from a WordPress site, an OpenAPI spec or a database
    Init(init::Init),
    /// Add, list and revoke bearer tokens
    Token(token::Token),
    /// Print a client's settings for this server
    Client(client::Client),
    /// Check each component from the web server to the sources, and print the fix for each failure
    Doctor(doctor::Doctor),
    #[command(hide = true)]
    Manuals(manuals::Manuals),
}

pub fn run() -> ExitCode {
    let result = match CommandLine::parse().command {
        Command::Setup(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::Stdio(command) => command.run(),
        Command::Demo(command) => command.run(),
        Command::Changes(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Tools(command) => command.run(),
        Command::Call(command) => command.run(),
        Command::Init(command) => command.run(),
        Command::Token(command) => command.run(),
        Command::Client(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Manuals(command) => command.run(CommandLine::command()),
    };
    log::logger().flush();
    let Err(error) = result else { return ExitCode::SUCCESS };
    // A reader such as `head` closes the pipe early.
    if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        print_note(format_args!("mcpman: {error:#}"));
    }
    ExitCode::FAILURE
}
