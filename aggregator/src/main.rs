fn main() -> std::process::ExitCode {
    ibscope::cli::main()
}
