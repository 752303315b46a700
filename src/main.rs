//! The `warpclock` program.

/// It asks for huge pages, which saves a short run most of its page faults and a long one its TLB misses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    warpclock::main()
}
