//! `deltafeed man` and `deltafeed completions`: both are made from the commands' own definitions.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Command, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use super::failure::{CommandError, say};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  deltafeed man | man -l -\n  deltafeed man /usr/local/share/man/man1")]
pub struct Man {
    /// Write a page for each command into this folder [default: print the main page]
    dir: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  deltafeed completions bash > /etc/bash_completion.d/deltafeed")]
pub struct Completions {
    shell: Shell,
}

fn command() -> Command {
    Cli::command().disable_help_subcommand(true)
}

pub fn man(args: &Man) -> Result<(), CommandError> {
    let Some(dir) = &args.dir else { return print(|page| clap_mangen::Man::new(command()).render(page)) };
    std::fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(command(), dir))
        .map_err(CommandError::because(&format!("cannot write to {}", dir.display())))
}

pub fn completions(args: &Completions) -> Result<(), CommandError> {
    print(|script| {
        clap_complete::generate(args.shell, &mut command(), "deltafeed", script);
        Ok(())
    })
}

/// Generates the text in memory and then prints it, since the generators panic at a closed pipe.
fn print(generate: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), CommandError> {
    let mut text = Vec::new();
    generate(&mut text).map_err(CommandError::work)?;
    say(String::from_utf8_lossy(&text).trim_end())
}
