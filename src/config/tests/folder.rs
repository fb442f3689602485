//! A configuration in several files, and the environment that it is read in.

use std::env::VarError;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::config::Config;

pub struct Folder {
    root: TempDir,
    pub variables: Vec<(&'static str, String)>,
}

impl Folder {
    pub fn new() -> Self {
        // A pattern must not be read into the name of the main file's folder.
        Self { root: TempDir::with_prefix("conf[1]*").unwrap(), variables: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn link(&self, name: &str, target: &str) -> &Self {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
        self
    }

    /// An error comes without the folder's own name.
    pub fn load(&self, main: &str) -> Result<Config, String> {
        let environment = |name: &str| {
            let found = self.variables.iter().find(|(known, _)| *known == name);
            found.map(|(_, value)| value.clone()).ok_or(VarError::NotPresent)
        };
        self.write("proxy.toml", main);
        let loaded = Config::parse_in(&environment, main.as_bytes(), &self.path("proxy.toml"));
        loaded.map_err(|error| error.to_string().replace(self.path("").to_str().unwrap(), ""))
    }

    #[track_caller]
    pub fn assert_refused(&self, main: &str, place: &str, words: &str) {
        let message = self.load(main).unwrap_err();
        assert!(message.starts_with(&format!("{place}: ")) && message.contains(words), "{message}");
    }
}

pub fn site(host: &str) -> String {
    format!("[[upstream]]\nurl = 'http://127.0.0.1:9000'\nhosts = ['{host}']\n")
}
