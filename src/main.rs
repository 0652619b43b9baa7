/// Unlike glibc's allocator, it can return the memory of a burst of large calls to the kernel without `unsafe` code.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long freed memory stays resident. At 250 ms or more, a burst can peak above 300 MB. A shorter delay causes more
/// page faults in consecutive large calls.
const PURGE_DELAY_MS: std::ffi::c_long = 50;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    mcpman::run_command_line()
}
