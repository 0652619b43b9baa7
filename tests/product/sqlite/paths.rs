//! The database path.

use super::fixture::*;
use crate::support::*;

#[test]
fn a_missing_or_invalid_file_is_reported_and_none_is_created() {
    let environment = TestEnvironment::new(SOURCE_CONFIG);
    environment.write("data/other", "");
    assert_contains(environment.run_expect_failure(&["check"]), "data/my db.db: No such file");
    assert_eq!(environment.list_files("data"), ["other"]);
    environment.write(DATABASE_PATH, "id,name\n".repeat(100));
    assert_contains(environment.run_expect_failure(&["stdio"]), "my db.db: file is not a database");
}

#[test]
fn db_path_alone_serves_a_desktop_client_from_any_working_directory() {
    let (environment, _database) = create_environment("");
    let print_settings = |app| {
        let output = run(
            environment.build_command(&["client", app]).env_remove("MCPMAN_CONFIG").env("DB_PATH", "data/my db.db"),
            "",
        );
        serde_json::from_str::<Value>(&output.stdout).unwrap()
    };
    for (app, key) in [
        ("claude-desktop", "mcpServers"),
        ("claude-code", "mcpServers"),
        ("cursor", "mcpServers"),
        ("vscode", "servers"),
    ] {
        let server = &print_settings(app)[key]["sqlite-query"];
        let mut command = std::process::Command::new(server["command"].as_str().unwrap());
        command.arg(server["args"][0].as_str().unwrap()).env_clear().current_dir("/");
        command.env("DB_PATH", server["env"]["DB_PATH"].as_str().unwrap());
        let call =
            build_request(2, "tools/call", json!({ "name": "query", "arguments": { "sql": "SELECT name FROM t" } }));
        let output = run(&mut command, format!("{}\n{call}\n", build_initialize_request("2025-11-25", json!({}))));
        let replies: Vec<Value> = output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(
            (output.code, replies.len(), &replies[0]["result"]["serverInfo"]["name"]),
            (0, 2, &json!("sqlite-query"))
        );
        assert_eq!(replies[1]["result"]["structuredContent"]["rows"][0]["name"], "한");
    }
    assert_eq!(environment.list_files(""), ["data", "mcpman.toml"]);
}

fn run_with_db_path(environment: &TestEnvironment, db_path: &str, arguments: &[&str]) -> CommandOutput {
    let mut command = environment.build_command(arguments);
    run(command.env_remove("MCPMAN_CONFIG").env("HOME", environment.path("data")).env("DB_PATH", db_path), "")
}

#[test]
fn a_tilde_is_the_home_directory() {
    let (environment, _database) = create_environment("");
    let expected = environment.path(DATABASE_PATH).display().to_string();
    assert_eq!(run_with_db_path(&environment, "~/my db.db", &["stdio"]).code, 0);
    for arguments in [&["client", "cursor"][..], &["init", "sqlite", "~/my db.db"]] {
        assert_contains(run_with_db_path(&environment, "~/my db.db", arguments).stdout, &format!("\"{expected}\""));
    }
}

#[test]
fn a_database_url_names_its_source_kind_and_is_not_echoed() {
    let environment = TestEnvironment::new("");
    for (url, expected) in
        [("mysql://u:s3cret@h/db", "kind = \"mysql\""), ("postgresql://u:s3cret@h/db", "kind = \"postgres\"")]
    {
        for arguments in [&["stdio"][..], &["client", "cursor"], &["init", "sqlite", url]] {
            let output = run_with_db_path(&environment, url, arguments);
            assert_contains(&output.stderr, expected);
            assert!(output.code == 1 && !(output.stdout + &output.stderr).contains("s3cret"));
        }
    }
}
