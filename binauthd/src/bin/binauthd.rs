fn main() -> std::process::ExitCode {
    binauthd::daemon::main()
}
