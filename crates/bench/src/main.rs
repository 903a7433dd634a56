//! `cargo run --release -p keirin-bench -- [PART…] [KEY=VALUE…]` measures the scheduler alone.

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    keirin_bench::run_parts(&keirin_bench::PARTS, &[])
}
