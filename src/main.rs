fn main() -> std::process::ExitCode {
    habitus::main()
}
