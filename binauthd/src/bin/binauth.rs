fn main() -> std::process::ExitCode {
    binauthd::cli::main()
}
