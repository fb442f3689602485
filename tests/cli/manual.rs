//! Help, man pages and completions.

use std::process::Command;

use crate::Folder;

fn commands(folder: &Folder) -> Vec<String> {
    let help = folder.run("--help").stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).map(|line| line.split_whitespace().next().unwrap());
    names.filter(|name| *name != "help").map(str::to_owned).collect()
}

#[test]
fn every_command_has_an_example_and_a_man_page() {
    let folder = Folder::new();
    assert_eq!(folder.run("man .").status, Some(0));
    let commands = commands(&folder);
    assert!(commands.contains(&"serve".to_owned()));
    for command in commands {
        let help = folder.run(&format!("{command} --help")).stdout;
        assert!(help.contains(&format!("\n  deltafeed {command}")), "{help}");
        assert!(folder.files().contains(&format!("deltafeed-{command}.1")), "{command}");
    }
    assert!(folder.run("man").stdout.contains(".TH deltafeed 1"));
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let script = Folder::new().run("completions bash").stdout;
    for (words, completed) in [("deltafeed ser", "serve\n"), ("deltafeed serve --ups", "--upstream\n")] {
        let ask = format!(
            "{script}\nCOMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))\n\
             _deltafeed deltafeed \"${{COMP_WORDS[COMP_CWORD]}}\" \"${{COMP_WORDS[COMP_CWORD-1]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        let output = Command::new("bash").args(["-c", &ask]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), completed);
    }
}
