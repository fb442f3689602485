fn main() -> std::process::ExitCode {
    deltafeed::run()
}
