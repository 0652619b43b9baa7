//! The clock and the random number generator.

/// Seconds since the Unix epoch, the unit of stored timestamps.
pub fn get_unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

pub fn generate_random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel supplies random bytes");
    bytes
}
