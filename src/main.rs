use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_purge_delay};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Freed blocks of this many KiB go back to the system at once, and smaller ones after so many milliseconds. By default
/// a burst of podcasts leaves the allocator holding as much memory as all the caches.
const RETURN_AT_ONCE_KIB: std::ffi::c_long = 1024;
const RETURN_AFTER_MS: std::ffi::c_long = 100;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mi_option_arena_purge_immediate_size, RETURN_AT_ONCE_KIB);
    mimalloc::option_set(mi_option_purge_delay, RETURN_AFTER_MS);
    deltafeed::run()
}
