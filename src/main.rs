fn main() -> std::process::ExitCode {
    sandkeeper::cli::main()
}
