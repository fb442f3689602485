//! How a command ends early, and the exit status for each way.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

pub enum CommandError {
    /// Wrong arguments, or a bad configuration.
    Usage(String),
    Work(String),
    /// The reader of standard output closed the pipe, as `head` does. This counts as success.
    OutputClosed,
}

impl CommandError {
    pub fn usage(cause: impl Display) -> Self {
        Self::Usage(cause.to_string())
    }

    pub fn work(cause: impl Display) -> Self {
        Self::Work(cause.to_string())
    }

    pub fn because<E: Display>(what: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Work(format!("{what}: {cause}"))
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Usage(message) | Self::Work(message) => message,
            Self::OutputClosed => "standard output is closed",
        }
    }

    pub fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::Usage(message) => (2, message),
            Self::Work(message) => (1, message),
            Self::OutputClosed => return ExitCode::SUCCESS,
        };
        let _ = writeln!(io::stderr(), "error: {message}");
        ExitCode::from(status)
    }
}

/// Prints a line. Unlike `println!`, it doesn't panic when standard output is closed.
pub fn say(line: impl Display) -> Result<(), CommandError> {
    writeln!(io::stdout(), "{line}").map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => CommandError::OutputClosed,
        _ => CommandError::because("cannot write to standard output")(error),
    })
}
