//! Standard output and standard error.

use std::{
    fmt::Display,
    io::{self, Write},
};

/// Unlike `println!`, this does not panic when the pipe is closed.
pub fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

pub fn print_note(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}
