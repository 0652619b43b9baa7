//! The log: a bounded queue, and one thread that drains it. A blocked destination never blocks a call.

use std::{
    fmt::Write as _,
    io::{self, Write},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::{Condvar, Mutex};
use syslog::{LogFormat, LoggerBackend, Severity};

use super::metrics::DROPPED_LOG_LINES;

const MAX_QUEUED_BYTES: usize = 2 << 20;
/// Waking the thread for each line would cost about as much as the call that it describes.
const BATCH_INTERVAL: Duration = Duration::from_millis(20);

static LOGGER: Logger = Logger {
    queue: Mutex::new(Queue { text: String::new(), lines: Vec::new(), is_writing: false }),
    changed: Condvar::new(),
};

pub enum Destination {
    StandardError,
    Syslog(PathBuf),
}

struct Logger {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    text: String,
    /// Each with its end offset in `text`.
    lines: Vec<(SystemTime, Level, usize)>,
    is_writing: bool,
}

pub fn start_logger(destination: Destination, level: LevelFilter) -> io::Result<()> {
    if log::set_logger(&LOGGER).is_ok() {
        log::set_max_level(level);
        std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
        std::thread::Builder::new().name("log".into()).spawn(move || run_writer_loop(&destination))?;
    }
    Ok(())
}

impl Log for Logger {
    /// Excludes libraries, because ureq's lines can contain credentials.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_PKG_NAME"))
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let mut queue = self.queue.lock();
        if queue.text.len() > MAX_QUEUED_BYTES {
            DROPPED_LOG_LINES.inc();
            return;
        }
        _ = queue.text.write_fmt(*record.args());
        let end = queue.text.len();
        queue.lines.push((SystemTime::now(), record.level(), end));
        self.changed.notify_all();
    }

    fn flush(&self) {
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.lines.is_empty();
        FLUSH_REQUESTED.notify_all();
        self.changed.wait_while_for(&mut self.queue.lock(), is_busy, Duration::from_secs(1));
    }
}

static FLUSH_REQUESTED: Condvar = Condvar::new();

fn run_writer_loop(destination: &Destination) {
    let (mut batch, mut syslog, mut reported_drop_count) = (Queue::default(), None, 0);
    loop {
        let mut queue = LOGGER.queue.lock();
        LOGGER.changed.wait_while(&mut queue, |queue| queue.lines.is_empty());
        batch.is_writing = true;
        std::mem::swap(&mut *queue, &mut batch);
        drop(queue);

        let drop_count = DROPPED_LOG_LINES.get();
        let notice =
            format!("{} log lines were dropped, because the destination was blocked", drop_count - reported_drop_count);
        let notice = (drop_count > reported_drop_count).then_some((SystemTime::now(), Level::Warn, notice.as_str()));
        let mut start = 0;
        let lines = batch
            .lines
            .iter()
            .map(|&(time, level, end)| (time, level, &batch.text[std::mem::replace(&mut start, end)..end]));
        let mut output = String::new();
        for (time, level, text) in notice.into_iter().chain(lines) {
            format_line(&mut output, time, level, text);
            match destination {
                Destination::StandardError => output.push('\n'),
                Destination::Syslog(socket) => {
                    // A second attempt, on a new connection, survives a restart of the syslog daemon.
                    if !(0..2).any(|_| send_to_syslog(&mut syslog, socket, level, &output)) {
                        DROPPED_LOG_LINES.inc();
                    }
                    output.clear();
                }
            }
        }
        _ = io::stderr().write_all(output.as_bytes());
        if syslog.is_some() || matches!(destination, Destination::StandardError) {
            reported_drop_count = drop_count;
        }
        batch.text.clear();
        batch.lines.clear();

        let mut queue = LOGGER.queue.lock();
        queue.is_writing = false;
        LOGGER.changed.notify_all();
        FLUSH_REQUESTED.wait_for(&mut queue, BATCH_INTERVAL);
    }
}

/// Control characters are escaped here, once for every line, so that no text can forge a line or drive a terminal.
fn format_line(output: &mut String, time: SystemTime, level: Level, text: &str) {
    _ = write!(output, "{} ", humantime::format_rfc3339_millis(time));
    output.push_str(match level {
        Level::Error => "error: ",
        Level::Warn => "warning: ",
        _ => "",
    });
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return output.push_str(text);
    }
    for character in text.chars() {
        match character {
            '\0'..' ' | '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' => output.extend(character.escape_default()),
            _ => output.push(character),
        }
    }
}

type Syslog = syslog::Logger<LoggerBackend, TaggedFormat>;

fn send_to_syslog(connection: &mut Option<Syslog>, socket: &PathBuf, level: Level, line: &str) -> bool {
    let connect = || syslog::unix_custom(TaggedFormat(format!("mcpman[{}]", std::process::id())), socket).ok();
    *connection = connection.take().or_else(connect).and_then(|mut syslog| {
        let sent = match level {
            Level::Error => syslog.err(line),
            Level::Warn => syslog.warning(line),
            _ => syslog.info(line),
        };
        sent.ok().map(|()| syslog)
    });
    connection.is_some()
}

/// The local syslog daemon adds time and host. The crate's own format parses its time pattern again for each line.
#[derive(Clone)]
struct TaggedFormat(String);

impl LogFormat<&str> for TaggedFormat {
    fn format<W: Write>(&self, socket: &mut W, severity: Severity, line: &str) -> syslog::Result<()> {
        let priority = syslog::Facility::LOG_DAEMON as u8 | severity as u8;
        write!(socket, "<{priority}>{}: {line}", self.0).map_err(syslog::Error::Write)
    }
}
